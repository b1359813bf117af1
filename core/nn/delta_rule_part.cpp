#include <stdexcept>
#include "model/parts/delta_rule.h"
#include "nn/parts.h"

namespace trainyard {

Tensor apply_part(const DeltaRuleSpec&, const Recomputable&, const LayerPass&) {
  throw std::logic_error("Not implemented.");
}

}  // namespace trainyard
