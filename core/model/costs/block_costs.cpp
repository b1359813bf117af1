#include "model/costs/block_costs.h"

namespace trainyard {

std::vector<BlockCost> block_costs(const ModelSpec& model, Precision precision, const Backend& backend) {
  static_assert(std::variant_size_v<decltype(model.net)> == 2, "Each kind of model needs its costs here.");
  return std::holds_alternative<DecoderSpec>(model.net) ? decoder_costs(model, precision, backend)
                                                        : conv_net_costs(model, precision);
}

}  // namespace trainyard
