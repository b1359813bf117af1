#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include "model/block_cost.h"
#include "model/model_spec.h"
#include "model/parts/mlp.h"

namespace trainyard {

class SpecBuilder;
struct CostContext;

/// gpt-oss's activation, on gate and up values that alternate: (clamp(up) + 1)·g·sigmoid(alpha·g), where g is the gate
/// clamped from above.
struct ClampedSwiglu {
  double alpha = 0;
  double limit = 0;
};

/// A mixture of experts. A softmax router sends each token to `top_k` gated MLPs, and no token is dropped.
struct ExpertsPart {
  std::string router = "mlp.gate";
  std::string experts = "mlp.experts";  ///< The module with the stacked parameters gate_up_proj and down_proj.
  std::int64_t num_experts = 0;
  std::int64_t top_k = 0;
  std::int64_t intermediate_size = 0;
  bool renormalizes = true;  ///< The chosen experts' weights are made to sum to 1.
  Activation activation = Activation::kSwiglu;
  std::optional<ClampedSwiglu> clamped;  ///< Replaces `activation`.
  bool bias = false;                     ///< On the router and the experts.
  bool transposed = false;               ///< The experts' weights are [experts, inputs, outputs].
  bool mxfp4 = false;                    ///< The base model stores the experts' weights as MXFP4.
  /// A norm of the input that only the experts see. As in Gemma 4, the router then has a norm with no weight, a learned
  /// scale of its input, and a learned scale of each expert's weight.
  std::string experts_norm;
  std::optional<MlpPart> shared;  ///< An expert for every token, scaled by the sigmoid of `shared_gate`.
  std::string shared_gate;
};

struct ExpertsSpec {
  ExpertsPart part;
  LinearSpec router;  ///< Never adapted or quantized, since a small change to it sends tokens to other experts.
  std::optional<TensorId> router_scale;
  std::optional<TensorId> expert_scale;
  std::optional<NormSpec> experts_norm;
  LinearSpec gate_up_proj;
  LinearSpec down_proj;
  std::optional<MlpSpec> shared;
  LinearSpec shared_gate;
};

ExpertsSpec declare(const ExpertsPart& part, SpecBuilder& builder);
BlockCost cost_of(const ExpertsSpec& spec, const CostContext& context);

}  // namespace trainyard
