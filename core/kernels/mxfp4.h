#pragma once

#include <array>

#include "device/device.h"

// MXFP4, in which gpt-oss stores its experts: 4-bit floats that share a power of two in groups of 32. The layout of a
// block is in base/nf4_layout.h.

namespace trainyard {

constexpr std::array<float, 16> kMxfp4Levels = {0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                                -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

/// Joins a file's uint8 `codes`, [..., groups, 16], and `scales`, [..., groups], into [blocks, words] typed as fp32. A
/// block is two groups, so their total must be even.
Tensor pack_mxfp4(const Tensor& codes, const Tensor& scales);

/// [blocks, words] to [blocks, elements], on any device. This is the reference implementation.
Tensor dequantize_mxfp4(const Tensor& blocks, at::ScalarType dtype);

}  // namespace trainyard
