#include "nn/block.h"

namespace trainyard {

Model build_model(const ModelSpec& spec, const Weights& weights) {
  return std::visit([&](const auto& net) { return build_blocks(net, spec, weights); }, spec.net);
}

}  // namespace trainyard
