#pragma once

#include <cstdint>

#include "kernels/autograd.h"
#include "kernels/kernels.h"

namespace trainyard {

/// [tokens, 2·width], the gate and then the values, to silu(gate)·values.
Remakable swiglu(const Tensor& gate_and_values);

/// The angles are taken in fp32: in bf16, neighbouring positions past 256 would merge.
Rotation make_rotation(const Tensor& positions, const Tensor& frequencies, at::ScalarType type);

/// Turns the first `turned_heads` of [tokens, heads, head width], pairing each head's halves, and copies the rest.
Tensor rotate(const Tensor& heads, std::int64_t turned_heads, const Rotation& rotation);

/// Zeroes elements of [tokens, width], and divides the rest by their probability.
Tensor drop(const Tensor& input, const Dropout& dropout);

}  // namespace trainyard
