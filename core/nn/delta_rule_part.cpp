#include "model/parts/delta_rule.h"
#include "nn/parts.h"
#include "ops/delta_rule.h"

namespace trainyard {
namespace {

Tensor mix_tokens(const DeltaRuleSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const DeltaRulePart& part = spec.part;
  const Weights& weights = pass.modules.weights;
  const DeltaRule layer{
      .shape = {part.num_key_heads, part.num_value_heads, part.key_dim, part.value_dim, part.conv_width},
      .norm_eps = pass.modules.net.decoder.norm_eps,
      .conv = &weights[spec.conv],
      .dt_bias = &weights[spec.dt_bias],
      .a_log = &weights[spec.a_log],
      .norm = &weights[spec.norm]};
  const Batch& batch = pass.batch;
  const Tensor projected = pass.modules.project(x, spec.in_proj, batch);
  if (batch.kv_cache == nullptr) {
    return batch.shared.to_rows(packed_delta_rule(batch.shared.to_tokens(projected), layer, batch.samples));
  }
  return cached_delta_rule(projected, layer, *batch.kv_cache, pass.cache().id);
}

}  // namespace

Tensor apply_part(const DeltaRuleSpec& spec, const Recomputable& x, const LayerPass& pass) {
  return pass.modules.project_and_drop({mix_tokens(spec, x, pass)}, spec.out_proj, pass.batch);
}

}  // namespace trainyard
