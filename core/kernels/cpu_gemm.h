#pragma once

#include "kernels/matmul.h"
#include "system/cpu_features.h"

namespace trainyard {

/// gemm() for CPU tensors. The result depends on the operands and the CPU's instructions, but not on the number of
/// threads. It needs a few megabytes per thread, whatever the shapes.
void cpu_gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options, VectorUnit unit);

}  // namespace trainyard
