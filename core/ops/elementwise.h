#pragma once

#include <cstdint>

#include "kernels/autograd.h"
#include "kernels/kernels.h"

// SwiGLU, RoPE and dropout, with their backward passes.

namespace trainyard {

/// Maps [tokens, 2·intermediate_size], gate then up, to silu(gate)·up.
Recomputable swiglu(const Tensor& gate_up);

/// Computes the angles in fp32, because bf16 cannot tell adjacent positions apart past 256.
RopeCosSin make_rope_cos_sin(const Tensor& positions, const Tensor& inv_freq, at::ScalarType dtype);

/// Applies RoPE to the first `num_rope_heads` of [tokens, heads, head_dim], pairing each head's two halves. The other
/// heads (the values) are copied.
Tensor apply_rope(const Tensor& qkv, std::int64_t num_rope_heads, const RopeCosSin& cos_sin);

/// Zeroes random elements of [tokens, features], and scales the rest by 1 / (1 - p).
Tensor apply_dropout(const Tensor& input, const Dropout& dropout);

}  // namespace trainyard
