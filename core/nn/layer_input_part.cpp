#include <stdexcept>
#include "model/parts/layer_input.h"
#include "nn/parts.h"

namespace trainyard {

Tensor apply_part(const LayerInputSpec&, const Recomputable&, const LayerPass&) {
  throw std::logic_error("Not implemented.");
}

CarriedValues make_layer_inputs(const Tensor&, const DecoderModules&, const Batch&) {
  throw std::logic_error("Not implemented.");
}

}  // namespace trainyard
