#include "ops/norm.h"

#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>

#include <utility>

#include "kernels/kernels.h"

namespace trainyard {

ResidualAndNorm add_rms_norm(const Tensor& residual, const Tensor& branch, const Weight& weight, double eps,
                             bool adds_one) {
  const Kernels& kernels = kernels_for(residual);
  RmsNormResult saved =
      kernels.rms_norm(residual.detach(), branch.defined() ? branch.detach() : branch, {weight.value, adds_one}, eps);
  const Tensor normalized = std::exchange(saved.output, {});

  const auto backward = [saved, &kernels, &weight, adds_one](const Tensors& gradients) {
    const Tensor weight_gradient = weight.trained ? weight.gradient : Tensor();
    return Tensors(
        2, kernels.rms_norm_backward(gradients[1], gradients[0], saved, {weight.value, adds_one}, weight_gradient));
  };
  const Tensors tracked = with_joint_backward({saved.input, normalized}, {residual, branch}, weight.trained, backward);
  const auto recompute = [x = saved.input, &kernels, &weight, eps, adds_one] {
    return kernels.rms_norm(x, {}, {weight.value, adds_one}, eps).output;
  };
  return {tracked[0], Recomputable{tracked[1], recompute}};
}

Recomputable weightless_rms_norm(const Tensor& x, double eps) {
  static const Weight kNoWeight;
  return add_rms_norm(x, {}, kNoWeight, eps, /*adds_one=*/true).second;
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
