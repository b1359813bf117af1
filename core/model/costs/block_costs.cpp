#include "model/costs/block_costs.h"

namespace trainyard {

std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, const Backend& backend) {
  const auto costs = std::holds_alternative<DecoderSpec>(model.net) ? decoder_costs : conv_net_costs;
  return costs(model, precision, backend);
}

}  // namespace trainyard
