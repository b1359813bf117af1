#pragma once

#include "device/device.h"

// Matrix products of two operands of one type, accumulated in fp32 and rounded once, as tensor cores do. On a CPU
// without 16-bit arithmetic the operands are widened first.

namespace trainyard {

/// a·b, in the operands' type.
Tensor product(const Tensor& a, const Tensor& b);

/// a·b, not rounded to the operands' type.
Tensor product_fp32(const Tensor& a, const Tensor& b);

/// a·b, in a tensor of their type whose rows may lie apart.
void product_into(Tensor& result, const Tensor& a, const Tensor& b);

/// sum += scale·a·b. `sum` is fp32 or of the operands' type.
void add_product(const Tensor& sum, const Tensor& a, const Tensor& b, double scale = 1);

/// The multiplications and additions of this process's products so far. Attention adds its own.
double& operation_count();

/// Those that a large product does in a second, at best. It takes a tenth of a second. 0 if there is no room for one,
/// or the device is simulated.
double measure_matrix_rate(const at::TensorOptions& operands);

}  // namespace trainyard
