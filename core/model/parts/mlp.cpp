#include "model/parts/mlp.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {

MlpSpec declare(const MlpPart& part, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::vector<std::int64_t> up_sizes(is_gated(part.activation) ? 2 : 1, part.intermediate_size);
  return {part, builder.add_linear({part.up_proj, hidden_size, up_sizes, part.bias}),
          builder.add_linear({{part.down_proj}, part.intermediate_size, {hidden_size}, part.bias, true})};
}

BlockCost cost_of(const MlpSpec& spec, const CostContext& context) {
  const std::int64_t size = spec.part.intermediate_size;
  // The activation function's input is saved. A gated function's output is recomputed in the backward pass.
  const std::int64_t recomputed = is_gated(spec.part.activation) ? size : 0;
  const std::int64_t up_size = size + recomputed;
  BlockCost cost{.saved_bytes = up_size * context.bytes,
                 .scratch_bytes = (up_size + recomputed + 2 * context.hidden_size()) * context.bytes};
  context.add_linear(cost, spec.up_proj, context.saved_inputs);
  context.add_linear(cost, spec.down_proj, size - recomputed);
  return cost;
}

}  // namespace trainyard
