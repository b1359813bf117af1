#include <stdexcept>
#include "model/parts/experts.h"
#include "nn/parts.h"

namespace trainyard {

Tensor apply_part(const ExpertsSpec&, const Recomputable&, const LayerPass&) {
  throw std::logic_error("Not implemented.");
}

}  // namespace trainyard
