#include <ATen/TensorOperators.h>

#include <cmath>

#include "model/parts/experts.h"
#include "nn/expert_balance.h"
#include "nn/parts.h"
#include "ops/experts.h"

// A mixture of experts: the router, the experts that it chooses, and the shared expert.

namespace trainyard {
namespace {

element::Gating gating_of(const ExpertsPart& part) {
  if (part.clamped) {
    return {.alpha = static_cast<float>(part.clamped->alpha),
            .offset = 1,
            .limit = static_cast<float>(part.clamped->limit),
            .alternates = true};
  }
  if (part.activation == Activation::kSwiglu) return {};
  return {.alpha = element::kGeluLinear, .cubic = element::kGeluCubic};
}

StackedLinear stacked_linear(const LinearSpec& module, bool transposed, const LayerPass& pass) {
  const DecoderModules& modules = pass.modules;
  const std::vector<std::int64_t>& shape = modules.spec.tensors[module.weights.front()].shape;
  StackedLinear layer{.weight = &modules.weights[module.weights.front()],
                      .bias = module.biases.empty() ? nullptr : &modules.weights[module.biases.front()],
                      .inputs = shape[transposed ? 1 : 2],
                      .outputs = shape[transposed ? 2 : 1],
                      .transposed = transposed};
  if (module.adapters.empty()) return layer;
  const AdapterSpec& adapter = module.adapters.front();
  layer.lora_a = &modules.weights[adapter.a];
  layer.lora_b = &modules.weights[adapter.b];
  layer.lora_scale = modules.spec.lora_scale();
  layer.dropout = modules.dropout(modules.spec.lora->dropout, adapter.a, pass.batch);
  return layer;
}

/// Returns each token's fp32 probability of each expert.
Tensor router_probabilities(const ExpertsSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const DecoderModules& modules = pass.modules;
  if (!spec.router_scale) return modules.project(x, spec.router, pass.batch).softmax(1, at::kFloat);
  const Tensor logits = modules.project(modules.normalize(x.value, {*spec.router_scale}), spec.router, pass.batch);
  return (logits.to(at::kFloat) / std::sqrt(x.value.size(1))).softmax(1);
}

}  // namespace

Tensor apply_part(const ExpertsSpec& spec, const Recomputable& x, const LayerPass& pass) {
  const ExpertsPart& part = spec.part;
  const DecoderModules& modules = pass.modules;
  const Tensor probabilities = router_probabilities(spec, x, pass);
  const Tensor chosen = std::get<1>(probabilities.detach().topk(part.top_k, 1));
  Tensor weights = with_balance_loss(probabilities, chosen, pass).gather(1, chosen);
  if (part.renormalizes) weights = weights / weights.sum(1, true);
  if (spec.expert_scale) {
    // Unlike indexing, this has a backward pass in which no two tokens add to one element.
    weights = weights * tracked_copy(modules.weights[*spec.expert_scale]).expand_as(probabilities).gather(1, chosen);
  }

  const Experts experts{part.num_experts, stacked_linear(spec.gate_up_proj, part.transposed, pass),
                        stacked_linear(spec.down_proj, part.transposed, pass), gating_of(part)};
  Tensor y =
      mix_experts(spec.experts_norm ? modules.normalize(x.value, *spec.experts_norm) : x, chosen, weights, experts);
  if (!spec.shared) return y;
  const Tensor gate = modules.project(x, spec.shared_gate, pass.batch).sigmoid();
  return y.addcmul_(apply_part(*spec.shared, x, pass), gate);
}

}  // namespace trainyard
