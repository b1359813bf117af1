#pragma once

#include <cstdint>

#include "ops/weight.h"

namespace trainyard {

/// A square 2D convolution. The weights must outlive the backward pass.
struct Conv2d {
  const Weight* weight = nullptr;  ///< [outputs, inputs, kernel, kernel]
  const Weight* bias = nullptr;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  // Along each axis:
  std::int64_t first_tap = 0;
  std::int64_t taps = 0;  ///< The kernel's other taps must only ever see padding.
  std::int64_t side = 0;  ///< How many outputs to compute, from the first.
};

/// [images, input side, input side, inputs] to [images, side, side, outputs].
///
/// It is im2col and one matmul, so it rounds as kernels/matmul.h describes on every device. cuDNN would compute fp32 in
/// TF32, and round a weight's gradient to 16 bits.
Tensor conv2d(const Tensor& input, const Conv2d& conv);

}  // namespace trainyard
