#include "ops/dora.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <ATen/TensorOperators.h>
#include "kernels/matmul.h"

namespace trainyard {
namespace {

/// |W + s·B·A|² = |W|² + s·B·(2·W·Aᵀ + s·B·A·Aᵀ)ᵀ for each row, which needs nothing as large as B·A.
Tensor row_norms(const Tensor& matrix, const LoraAdapter& adapter) {
  const Tensor& a = adapter.a->value;
  const Tensor& b = adapter.b->value;
  const Tensor products = matmul_fp32(matrix, a.to(matrix.scalar_type()).t()).mul_(2);
  gemm(products, b, matmul_fp32(a, a.t()), {.scale = adapter.scale, .accumulate = true});
  const Tensor squares = at::linalg_vector_norm(matrix, 2, at::IntArrayRef{1}, false, at::kFloat).square_();
  return as_divisors(squares.add_(products.mul_(b).sum(1), adapter.scale).clamp_min_(0).sqrt_());
}

Tensor copy_as(const Tensor& values, at::ScalarType dtype) {
  return values.to(dtype, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
}

}  // namespace

Tensor as_divisors(const Tensor& norms) { return norms.clamp_min(1e-12); }

DoraSaved dora_forward(const Tensor& y, const Tensor& x, const Tensor& matrix, const Tensor& low_rank,
                       const LoraAdapter& adapter) {
  DoraSaved saved;
  Tensor& norms = adapter.cached_norms != nullptr ? *adapter.cached_norms : saved.norms;
  if (!norms.defined()) norms = row_norms(matrix, adapter);
  const Tensor gains = adapter.magnitude->value / norms;
  const bool saves = at::GradMode::is_enabled();
  if (!adapter.dropout.is_on()) {
    if (saves) saved.directions = copy_as(y, x.scalar_type());
    y.mul_(gains);
  } else {
    const Tensor directions = matmul_fp32(apply_dropout(x, adapter.dropout), matrix.t());
    y.sub_(directions);
    gemm(directions, low_rank, adapter.b->value.to(x.scalar_type()).t(), {.accumulate = true});
    y.addcmul_(directions, gains);
    if (saves) saved.directions = directions.to(x.scalar_type());
  }
  saved.norms = norms;
  return saved;
}

Tensor dora_backward(const Tensor& dy, const DoraSaved& saved, const LoraAdapter& adapter) {
  // In fp32, since the product with a scaled loss's gradient may overflow fp16.
  if (adapter.magnitude->trained) {
    adapter.magnitude->gradient.addcdiv_(copy_as(dy, at::kFloat).mul_(saved.directions).sum(0), saved.norms);
  }
  return adapter.magnitude->value / saved.norms;
}

}  // namespace trainyard
