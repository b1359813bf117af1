#pragma once

#include <span>

#include "device/device.h"

// Matmuls on any device and in any dtype. Products are summed in fp32 and rounded once, as on tensor cores.

namespace trainyard {

/// a·b, added to a result's columns from `first_column` on.
struct Product {
  Tensor a;
  Tensor b;
  std::int64_t first_column = 0;
};

struct GemmOptions {
  double scale = 1;
  bool accumulate = false;  ///< Adds to the result's contents instead of replacing them.
  /// Small products that join a·b before it is rounded, such as LoRA's. They would be lost if added afterwards.
  std::span<const Product> extras;
};

/// out = scale·(a·b + extras). All operands have one dtype, and `out` has that dtype or fp32. Any of the matrices may
/// be a transposed view, or a range of columns.
void gemm(const Tensor& out, const Tensor& a, const Tensor& b, const GemmOptions& options = {});

/// Returns scale·a·b in the operands' dtype.
Tensor matmul_rounded(const Tensor& a, const Tensor& b, double scale = 1);

/// Returns a·b in fp32.
Tensor matmul_fp32(const Tensor& a, const Tensor& b);

/// The FLOPs of this process's matmuls and attention so far.
double& total_flops();

/// Adds a matmul of `a` with this many columns to total_flops(). Any thread may call it.
void count_matmul_flops(const Tensor& a, std::int64_t columns);

/// Measures the best FLOP/s of a large matmul, in about a tenth of a second. Returns 0 if the operands do not fit in
/// memory, or the device is simulated.
double measure_peak_flops(const at::TensorOptions& operands);

}  // namespace trainyard
