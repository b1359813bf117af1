#include "model/parts/experts.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {

ExpertsSpec declare(const ExpertsPart& part, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const std::int64_t count = part.num_experts;
  const bool scales = !part.experts_norm.empty();
  ExpertsSpec spec{.part = part};
  spec.router.weights = {builder.add_tensor(part.router + (scales ? ".proj.weight" : ".weight"), {count, hidden_size},
                                            {Init::Kind::kNormal, builder.decoder().init_std})};
  if (part.bias) spec.router.biases = {builder.add_tensor(part.router + ".bias", {count}, {})};
  if (scales) {
    spec.router_scale = builder.add_tensor(part.router + ".scale", {hidden_size}, {.value = 1});
    spec.expert_scale = builder.add_tensor(part.router + ".per_expert_scale", {count}, {.value = 1});
  }
  spec.experts_norm = builder.add_norm(part.experts_norm, hidden_size);
  spec.gate_up_proj = builder.add_stacked(
      {part.experts + ".gate_up_proj", count, hidden_size, 2 * part.intermediate_size, part.bias, part.transposed});
  spec.down_proj = builder.add_stacked(
      {part.experts + ".down_proj", count, part.intermediate_size, hidden_size, part.bias, part.transposed, true});
  if (part.shared) {
    spec.shared = declare(*part.shared, builder);
    spec.shared_gate = builder.add_linear({{part.shared_gate}, hidden_size, {1}});
  }
  return spec;
}

BlockCost cost_of(const ExpertsSpec& spec, const CostContext& context) {
  const ExpertsPart& part = spec.part;
  return {.multiply_adds = 3 * part.top_k * part.intermediate_size * context.hidden_size()};
}

}  // namespace trainyard
