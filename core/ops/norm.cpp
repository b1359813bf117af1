#include "ops/norm.h"

#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include "ops/autograd.h"
#include "ops/kernels/kernels.h"

namespace trainyard {

Tensor rms_norm(const Tensor& input, const Weight& weight, double eps) {
  const Tensor x = input.detach();
  const auto [y, inverse_rms] = kernels_for(x).rms_norm(x, weight.value, eps);
  return with_backward(y, input, weight.trained, [x, inverse_rms, &weight](const Tensor& dy) {
    const Tensor gain_gradient = weight.trained ? weight.gradient : Tensor();
    return kernels_for(x).rms_norm_backward(dy, x, inverse_rms, weight.value, gain_gradient);
  });
}

Tensor layer_norm(const Tensor& input, const Weight& weight, const Weight& bias, double eps) {
  const Tensor x = input.detach();
  const auto [y, mean, inverse_std] =
      at::native_layer_norm(x.to(at::kFloat), x.size(1), weight.value.to(at::kFloat), bias.value.to(at::kFloat), eps);

  const auto backward = [x, mean, inverse_std, &weight, &bias](const Tensor& dy) {
    const auto [dx, d_weight, d_bias] = at::native_layer_norm_backward(
        dy.to(at::kFloat), x.to(at::kFloat), x.size(1), mean, inverse_std, weight.value.to(at::kFloat),
        bias.value.to(at::kFloat), {true, weight.trained, bias.trained});
    if (weight.trained) weight.gradient.add_(d_weight);
    if (bias.trained) bias.gradient.add_(d_bias);
    return dx.to(x.scalar_type());
  };
  return with_backward(y.to(x.scalar_type()), input, weight.trained || bias.trained, backward);
}

}  // namespace trainyard
