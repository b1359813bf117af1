#pragma once

#include <cstdint>

#include "ops/kernels/kernels.h"

namespace trainyard {

/// [tokens, 2·width], the gate and then the values, to silu(gate)·values.
Tensor swiglu(const Tensor& gate_and_values);

/// The angles are taken in fp32: in bf16, neighbouring positions past 256 would merge.
Rotation make_rotation(const Tensor& positions, const Tensor& frequencies, at::ScalarType type);

/// Turns the first `turned_heads` of [tokens, heads, head width], pairing each head's halves, and copies the rest.
Tensor rotate(const Tensor& heads, std::int64_t turned_heads, const Rotation& rotation);

/// [tokens, width] of 0 with the given probability, and otherwise 1 / (1 - probability). An element depends only on its
/// token's key (int32), `site` and its column, so it is the same in any packing, on any device, and when recomputed.
Tensor dropout_mask(const Tensor& token_keys, std::uint64_t site, std::int64_t width, double probability,
                    at::ScalarType type);

}  // namespace trainyard
