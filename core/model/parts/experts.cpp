#include "model/parts/experts.h"

#include <algorithm>

#include "base/system.h"
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {
namespace {

constexpr std::int64_t kIndexBytes = 8;

/// Adds the weights, saved activations and temporary copies of one of the experts' two matmuls.
void add_stacked(BlockCost& cost, const LinearSpec& linear, const ExpertsPart& part, const CostContext& context) {
  const TensorSpec& weight = context.model.tensors[linear.weights.front()];
  const std::int64_t matrix = weight.elements() / part.num_experts;
  cost.multiply_adds += part.top_k * matrix;
  cost.idle_weights += (part.num_experts - part.top_k) * matrix;
  if (!linear.adapters.empty()) cost.saved_bytes += part.top_k * context.model.lora->rank * context.bytes;
  // A GPU dequantizes inside the matmul. On the CPU, each thread dequantizes one expert at a time.
  if (!weight.quantized || context.backend.is_gpu) return;
  const std::int64_t threads = std::min<std::int64_t>(usable_cores(), part.num_experts);
  cost.weight_copy_bytes = std::max(cost.weight_copy_bytes, threads * matrix * context.bytes);
}

/// The temporaries of the backward pass, in elements per token.
std::int64_t scratch_elements(const ExpertsSpec& spec, const CostContext& context) {
  const ExpertsPart& part = spec.part;
  const std::int64_t hidden_size = context.hidden_size();
  const auto drops = [&](const LinearSpec& linear) {
    return !linear.adapters.empty() && context.model.lora->dropout > 0;
  };
  // Each chosen expert has a row of the output's gradient, which becomes the input's.
  const std::int64_t gradients = (part.top_k + 2) * hidden_size;
  const std::int64_t per_row = std::max((drops(spec.down_proj) ? 3 : 1) * part.intermediate_size,
                                        drops(spec.gate_up_proj) ? 2 * hidden_size : 0);
  // The CPU has only a few experts under way at a time.
  return gradients + (context.backend.is_gpu ? part.top_k : 1) * per_row;
}

}  // namespace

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
  if (part.mxfp4) {
    for (const LinearSpec* stacked : {&spec.gate_up_proj, &spec.down_proj}) {
      builder.tensor(stacked->weights.front()).block_format = BlockFormat::kMxfp4;
    }
  }
  if (part.shared) {
    spec.shared = declare(*part.shared, builder);
    spec.shared_gate = builder.add_linear({{part.shared_gate}, hidden_size, {1}});
  }
  return spec;
}

BlockCost cost_of(const ExpertsSpec& spec, const CostContext& context) {
  const ExpertsPart& part = spec.part;
  // Saved for each chosen expert: gate_up_proj's output, three indices and two weights.
  const std::int64_t per_choice = 2 * part.intermediate_size * context.bytes + 3 * kIndexBytes + 2 * kFloatBytes;
  BlockCost cost{.saved_bytes = part.top_k * per_choice + part.num_experts * kFloatBytes,
                 .scratch_bytes = scratch_elements(spec, context) * context.bytes};
  context.add_linear(cost, spec.router, context.saved_inputs);
  add_stacked(cost, spec.gate_up_proj, part, context);
  add_stacked(cost, spec.down_proj, part, context);
  if (!spec.shared) return cost;
  // The gate's gradient needs the shared expert's output.
  BlockCost shared = cost_of(*spec.shared, context);
  shared.saved_bytes += context.hidden_size() * context.bytes;
  context.add_linear(shared, spec.shared_gate, 0);
  prepend_cost(shared, cost);
  return shared;
}

}  // namespace trainyard
