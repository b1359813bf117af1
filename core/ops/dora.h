#pragma once

#include "ops/linear.h"

// DoRA, as in peft. With V = W + scale·B·A, an adapted module computes W·(x - x̃) + g·V·x̃, where x̃ is x after dropout,
// and the gain g is each row's trained magnitude over its norm in V. The norms are constants in the backward pass.

namespace trainyard {

/// What one adapter's forward pass saves.
struct DoraSaved {
  Tensor norms;       ///< fp32, [outputs].
  Tensor directions;  ///< V·x̃. Undefined outside grad mode.
};

/// Applies DoRA to `y`, the adapter's columns of the output in fp32. With dropout they hold W·x, and otherwise V·x.
/// `matrix` is the adapter's rows of W, and `low_rank` is scale·A·x̃.
DoraSaved dora_forward(const Tensor& y, const Tensor& x, const Tensor& matrix, const Tensor& low_rank,
                       const LoraAdapter& adapter);

/// Accumulates the magnitudes' gradient, and returns the gains in fp32.
Tensor dora_backward(const Tensor& dy, const DoraSaved& saved, const LoraAdapter& adapter);

/// Turns V's row norms into divisors. A row of zeros then stays zero.
Tensor as_divisors(const Tensor& norms);

}  // namespace trainyard
