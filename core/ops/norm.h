#pragma once

#include "kernels/autograd.h"
#include "ops/weight.h"

// Over the last dimension of [tokens, width], computed in fp32. The weights must outlive the backward pass.

namespace trainyard {

/// Where a branch leaves the residual stream.
struct Fork {
  Tensor stream;
  Remakable normal;
};

/// Adds `update`, if it is defined, to the stream and normalises the sum in one pass. In the backward pass, one pass
/// joins the two gradients.
Fork rms_norm(const Tensor& stream, const Tensor& update, const Weight& weight, double eps);

Tensor layer_norm(const Tensor& input, const Weight& weight, const Weight& bias, double eps);

}  // namespace trainyard
