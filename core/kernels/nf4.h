#pragma once

#include <array>

#include "device/device.h"

// NF4 quantization for QLoRA. It matches bitsandbytes with blocks of 64 and no double quantization. The layout of a
// block is in base/nf4_layout.h.

namespace trainyard {

/// Each code's value as a fraction of the block's absmax: quantiles of a normal distribution.
constexpr std::array<float, 16> kNf4Levels = {-1.0F,
                                              -0.6961928009986877F,
                                              -0.5250730514526367F,
                                              -0.39491748809814453F,
                                              -0.28444138169288635F,
                                              -0.18477343022823334F,
                                              -0.09105003625154495F,
                                              0.0F,
                                              0.07958029955625534F,
                                              0.16093020141124725F,
                                              0.24611230194568634F,
                                              0.33791524171829224F,
                                              0.44070982933044434F,
                                              0.5626170039176941F,
                                              0.7229568362236023F,
                                              1.0F};

/// Quantizes a CPU tensor of whole blocks to [blocks, words]. The words are typed as fp32 so that a chunk can hold
/// them: they may be copied, but never converted or used in arithmetic.
Tensor quantize_nf4(const Tensor& values);

}  // namespace trainyard
