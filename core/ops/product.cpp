#include "ops/product.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

namespace trainyard {

Tensor product(const Tensor& a, const Tensor& b) {
  return multiplies_directly(a) ? at::mm(a, b) : product_fp32(a, b).to(a.scalar_type());
}

Tensor product_fp32(const Tensor& a, const Tensor& b) {
  if (a.is_cuda() && a.scalar_type() != at::kFloat) return at::mm(a, b, at::kFloat);
  return at::mm(a.to(at::kFloat), b.to(at::kFloat));
}

void add_product(const Tensor& sum, const Tensor& a, const Tensor& b, double scale) {
  if (sum.scalar_type() == a.scalar_type() && multiplies_directly(a)) {
    sum.addmm_(a, b, 1, scale);
  } else if (sum.is_cuda()) {
    Tensor out = sum;
    at::addmm_out(out, sum, a, b, at::kFloat, 1, scale);
  } else if (sum.scalar_type() == at::kFloat) {
    sum.addmm_(a.to(at::kFloat), b.to(at::kFloat), 1, scale);
  } else {
    sum.add_(product_fp32(a, b), scale);
  }
}

}  // namespace trainyard
