#pragma once

#include "kernels/matmul.h"
#include "system/cpu_features.h"

namespace trainyard {

/// Whether a gemm() is a few rows times the transpose of row-major weights, as in generation. Packing would then take
/// longer than the multiplication.
bool is_gemv(const Tensor& out, const Tensor& b, const GemmOptions& options);

/// Computes such a gemm() by dot products.
void cpu_gemv(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options, VectorUnit unit);

}  // namespace trainyard
