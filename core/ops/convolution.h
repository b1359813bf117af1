#pragma once

#include <cstdint>

#include "ops/weight.h"

namespace trainyard {

/// A square convolution. The weights must outlive the backward pass.
struct Convolution {
  const Weight* weight = nullptr;  ///< [outputs, inputs, kernel, kernel]
  const Weight* bias = nullptr;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  // Along each axis:
  std::int64_t first_tap = 0;
  std::int64_t taps = 0;  ///< The kernel's other taps must only ever meet padding.
  std::int64_t side = 0;  ///< How many outputs to compute, from the first.
};

/// [images, input side, input side, inputs] to [images, side, side, outputs].
///
/// It is one matrix product over the input's patches, and so rounds as kernels/matmul.h says on every device. cuDNN
/// would take fp32 at TF32's precision, and round a weight's gradient to 16 bits.
Tensor convolve(const Tensor& input, const Convolution& map);

}  // namespace trainyard
