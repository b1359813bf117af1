#include "model/parts/mlp.h"
#include "nn/parts.h"

namespace trainyard {

Tensor apply_part(const MlpSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const Recomputable hidden = activate(pass.modules.project(x, spec.up_proj, pass.batch), spec.part.activation);
  return pass.modules.project_and_drop(hidden, spec.down_proj, pass.batch);
}

}  // namespace trainyard
