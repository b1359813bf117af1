#pragma once

#include "ops/weight.h"

// LoRA's halves by themselves, for the tables and the head, which `linear` does not apply. The weights are fp32, and
// must outlive the backward pass.

namespace trainyard {

/// scale·x·factorᵀ, in the type of `input`.
Tensor apply_factor(const Tensor& input, const Weight& factor, double scale);

/// The columns of `factor` at `ids`, as rows.
Tensor look_up_factor(const Tensor& ids, const Weight& factor, at::ScalarType type);

}  // namespace trainyard
