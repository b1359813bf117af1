#include "ops/product.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

#include "base/processor.h"

namespace trainyard {
namespace {

/// LibTorch's fp32 products are MKL's, which on AMD's AVX-512 processors reach 60% of the rate of oneDNN's.
bool suits_onednn(const Tensor& a, const Tensor& b) {
  // Below these, making a kernel for the shape costs more than it saves.
  constexpr std::int64_t kFewestRows = 64;
  constexpr std::int64_t kFewestElements = 1 << 18;
  return a.is_cpu() && a.size(0) >= kFewestRows && b.numel() >= kFewestElements && a.is_contiguous() &&
         processor_is_amd_with_avx512() && at::hasMKLDNN();
}

Tensor onednn_product(const Tensor& a, const Tensor& b) {
  static const c10::OperatorHandle kLinear =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  torch::jit::Stack stack = {a, b.t(), c10::IValue(), "none", c10::List<std::optional<at::Scalar>>(), ""};
  kLinear.callBoxed(stack);
  return stack.front().toTensor();
}

}  // namespace

Tensor product(const Tensor& a, const Tensor& b) {
  return a.scalar_type() != at::kFloat && multiplies_directly(a) ? at::mm(a, b)
                                                                 : product_fp32(a, b).to(a.scalar_type());
}

Tensor product_fp32(const Tensor& a, const Tensor& b) {
  if (a.is_cuda() && a.scalar_type() != at::kFloat) return at::mm(a, b, at::kFloat);
  return suits_onednn(a, b) ? onednn_product(a.to(at::kFloat), b.to(at::kFloat))
                            : at::mm(a.to(at::kFloat), b.to(at::kFloat));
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
