#pragma once

#include <cstdint>

#include "kernels/autograd.h"
#include "kernels/kernels.h"

// Gated linear units, RoPE and dropout, with their backward passes.

namespace trainyard {

/// Returns function(gate)·up for two [tokens, width]. With Gate::kSilu it is SwiGLU, and with Gate::kGeluTanh GeGLU.
Recomputable glu(const Tensor& gate, const Tensor& up, Gate function);
/// The same for [tokens, 2·width], gate then up.
Recomputable glu(const Tensor& gate_up, Gate function);

/// Computes the angles in fp32, because bf16 cannot tell adjacent positions apart past 256.
RopeCosSin make_rope_cos_sin(const Tensor& positions, const Tensor& inv_freq, at::ScalarType dtype);

/// Applies RoPE to the first `num_rope_heads` of [tokens, heads, head_dim], pairing feature i with i + n for n angles
/// per token. The features from 2n on, and the other heads (the values), are copied.
Tensor apply_rope(const Tensor& qkv, std::int64_t num_rope_heads, const RopeCosSin& cos_sin);

/// Zeroes random elements of [tokens, features], and scales the rest by 1 / (1 - p).
Tensor apply_dropout(const Tensor& input, const Dropout& dropout);

}  // namespace trainyard
