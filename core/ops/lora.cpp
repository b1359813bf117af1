#include "ops/lora.h"

#include "kernels/autograd.h"
#include "kernels/matmul.h"

namespace trainyard {

Tensor apply_factor(const Tensor& input, const Weight& factor, double scale) {
  const Tensor x = input.detach();
  const Tensor y = product(x, factor.value.to(x.scalar_type()).t()).mul_(scale);
  return with_backward(y, input, factor.trained, [x, scale, &factor](const Tensor& dy) {
    if (factor.trained) add_product(factor.gradient, dy.t(), x, scale);
    return product(dy, factor.value.to(x.scalar_type())).mul_(scale);
  });
}

Tensor look_up_factor(const Tensor& ids, const Weight& factor, at::ScalarType type) {
  return with_backward(factor.value.index_select(1, ids).t().to(type), {}, factor.trained,
                       [ids, &factor](const Tensor& dy) {
                         factor.gradient.index_add_(1, ids, dy.t().to(at::kFloat));
                         return Tensor();
                       });
}

}  // namespace trainyard
