#pragma once

#include <utility>

#include "kernels/autograd.h"
#include "ops/weight.h"

// RMSNorm and LayerNorm over the last dimension of [tokens, features], computed in fp32. The weights must outlive the
// backward pass.

namespace trainyard {

/// The residual stream, and its normalized value for the next branch.
using ResidualAndNorm = std::pair<Tensor, Recomputable>;

/// Adds `branch`, if it is defined, to `residual` and normalizes the sum, in one fused kernel. The backward pass
/// likewise sums the two outputs' gradients in one kernel. With `adds_one` it multiplies by 1 + weight.
ResidualAndNorm add_rms_norm(const Tensor& residual, const Tensor& branch, const Weight& weight, double eps,
                             bool adds_one = false);

Recomputable weightless_rms_norm(const Tensor& x, double eps);

Tensor layer_norm(const Tensor& input, const Weight& weight, const Weight& bias, double eps);

}  // namespace trainyard
