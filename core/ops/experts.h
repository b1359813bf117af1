#pragma once

#include <cstdint>

#include "kernels/autograd.h"
#include "kernels/expert_maths.h"
#include "kernels/kernels.h"
#include "ops/weight.h"

// The experts of a mixture, with LoRA and 4-bit weights.

namespace trainyard {

/// One linear layer per expert. The weights must outlive the backward pass.
struct StackedLinear {
  /// [experts, outputs, inputs], or with the last two swapped if `transposed`. MXFP4 blocks are never transposed.
  const Weight* weight = nullptr;
  const Weight* bias = nullptr;  ///< [experts, outputs]
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool transposed = false;

  // LoRA adds lora_scale·B·A·dropout(x).
  const Weight* lora_a = nullptr;  ///< [experts, rank, inputs]
  const Weight* lora_b = nullptr;  ///< [experts, outputs, rank]
  double lora_scale = 1;
  Dropout dropout;  ///< Keyed by token, so all of a token's experts drop the same columns.
};

struct Experts {
  std::int64_t count = 0;
  StackedLinear gate_up_proj;
  StackedLinear down_proj;
  element::Gating gating;
};

/// Returns, for each token of [tokens, hidden_size], the sum of its `chosen` experts' outputs times their fp32
/// `weights`. Both are [tokens, top_k]. The gradient reaches `input` and `weights`.
Tensor mix_experts(const Recomputable& input, const Tensor& chosen, const Tensor& weights, const Experts& experts);

}  // namespace trainyard
