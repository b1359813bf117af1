#pragma once

#include "device/device.h"

// Matmuls of two operands of one dtype, accumulated in fp32 and rounded once, as on tensor cores. A CPU without 16-bit
// arithmetic upcasts the operands first.

namespace trainyard {

/// Returns a·b, rounded to the operands' dtype.
Tensor matmul_rounded(const Tensor& a, const Tensor& b);

/// Returns a·b in fp32.
Tensor matmul_fp32(const Tensor& a, const Tensor& b);

/// Writes a·b to `result`, which has the operands' dtype and may have any row stride.
void matmul_into(Tensor& result, const Tensor& a, const Tensor& b);

/// sum += scale·a·b. `sum` is fp32 or has the operands' dtype.
void add_matmul(const Tensor& sum, const Tensor& a, const Tensor& b, double scale = 1);

/// The FLOPs of this process's matmuls and attention so far.
double& total_flops();

/// Measures the best FLOP/s of a large matmul, in about a tenth of a second. Returns 0 if the operands do not fit in
/// memory, or the device is simulated.
double measure_peak_flops(const at::TensorOptions& operands);

}  // namespace trainyard
