#pragma once

#include "kernels/matmul.h"
#include "system/cpu_features.h"

namespace trainyard {

/// gemm() for CPU tensors. With AVX2 or later, the result does not depend on the number of
/// threads. It needs a few megabytes per thread, whatever the shapes.
void cpu_gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options, VectorUnit unit);

}  // namespace trainyard
