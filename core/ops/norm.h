#pragma once

#include "ops/weight.h"

// Over the last dimension of [tokens, width], computed in fp32. The weights must outlive the backward pass.

namespace trainyard {

Tensor rms_norm(const Tensor& input, const Weight& weight, double eps);

Tensor layer_norm(const Tensor& input, const Weight& weight, const Weight& bias, double eps);

}  // namespace trainyard
