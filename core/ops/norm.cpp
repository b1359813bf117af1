#include "ops/norm.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include "ops/autograd.h"

namespace trainyard {

Tensor rms_norm(const Tensor& input, const Weight& weight, double eps) {
  const Tensor x = input.detach();
  const std::int64_t width = x.size(1);
  const Tensor inverse_rms = at::linalg_vector_norm(x, 2, 1, true, at::kFloat).square_().div_(width).add_(eps).rsqrt_();
  const Tensor y = (x * inverse_rms).to(x.scalar_type()).mul_(weight.value);

  return with_backward(y, input, weight.trained, [x, inverse_rms, width, &weight](const Tensor& dy) {
    const Tensor normal = x * inverse_rms;
    const Tensor gain = weight.value.to(at::kFloat);
    const Tensor dy_normal = dy * normal;
    if (weight.trained) weight.gradient.add_(dy_normal.sum(0));
    // Normalising discards the part of the gradient that lies along the input.
    const Tensor along_input = dy_normal.mv(gain).div_(width).unsqueeze(1);
    return (dy * gain).addcmul_(normal, along_input, -1).mul_(inverse_rms).to(x.scalar_type());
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
