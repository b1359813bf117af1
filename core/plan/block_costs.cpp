#include "plan/block_costs.h"

namespace trainyard {

std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, DeviceType device) {
  const auto costs = std::holds_alternative<DecoderSpec>(model.net) ? decoder_costs : conv_net_costs;
  return costs(model, precision, device);
}

}  // namespace trainyard
