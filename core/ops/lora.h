#pragma once

#include "ops/weight.h"

// LoRA's A and B applied separately, for the embeddings and the head, which do not go through linear(). The weights are
// fp32, and must outlive the backward pass.

namespace trainyard {

/// Returns scale·input·factorᵀ, in the dtype of `input`.
Tensor lora_matmul(const Tensor& input, const Weight& factor, double scale);

/// Returns the columns of `factor` at `ids`, as rows.
Tensor lora_embedding(const Tensor& ids, const Weight& factor, at::ScalarType dtype);

}  // namespace trainyard
