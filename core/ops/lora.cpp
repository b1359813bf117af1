#include "ops/lora.h"

#include "kernels/autograd.h"
#include "kernels/matmul.h"

namespace trainyard {

Tensor lora_matmul(const Tensor& input, const Weight& factor, double scale) {
  const Tensor x = input.detach();
  const Tensor y = matmul_rounded(x, factor.value.to(x.scalar_type()).t(), scale);
  return with_backward(y, input, factor.trained, [x, scale, &factor](const Tensor& dy) {
    if (factor.trained) gemm(factor.gradient, dy.t(), x, {.scale = scale, .accumulate = true});
    return matmul_rounded(dy, factor.value.to(x.scalar_type()), scale);
  });
}

Tensor lora_embedding(const Tensor& ids, const Weight& factor, at::ScalarType dtype) {
  return with_backward(factor.value.index_select(1, ids).t().to(dtype), {}, factor.trained,
                       [ids, &factor](const Tensor& dy) {
                         factor.gradient.index_add_(1, ids, dy.t().to(at::kFloat));
                         return Tensor();
                       });
}

}  // namespace trainyard
