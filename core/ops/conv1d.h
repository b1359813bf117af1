#pragma once

#include <cstdint>
#include <span>

#include "ops/weight.h"

// 1D convolutions over packed clips. Each clip is zero-padded separately, so none sees another.

namespace trainyard {

/// im2col: [rows, channels] to [outputs, channels · kernel_size], to be multiplied by the flattened weight. A clip has
/// ceil(rows / stride) outputs.
Tensor unfold_clips(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t kernel_size,
                    std::int64_t stride);

/// `weight` is [channels, 1, kernel_size], and must outlive the backward pass.
Tensor depthwise_conv1d(const Tensor& input, std::span<const std::int64_t> lengths, const Weight& weight);

}  // namespace trainyard
