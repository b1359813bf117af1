#include "plan/block_costs.h"

namespace trainyard {

std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, DeviceType device) {
  return decoder_costs(model, precision, device);
}

}  // namespace trainyard
