#pragma once

#include <cstdint>
#include <span>

#include "ops/weight.h"

// Convolutions along the rows of clips that lie end to end. Each clip is padded with zeros, and never sees another.

namespace trainyard {

/// [rows, channels] to [outputs, channels · taps], which a convolution's weight multiplies as a matrix. A clip has one
/// output for every `stride` rows begun.
Tensor patches_over_time(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t taps,
                         std::int64_t stride);

/// Each channel by itself. `weight` is [channels, 1, taps], and must outlive the backward pass.
Tensor depthwise_over_time(const Tensor& input, std::span<const std::int64_t> lengths, const Weight& weight);

}  // namespace trainyard
