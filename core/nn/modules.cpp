#include "nn/modules.h"
#include <ATen/TensorOperators.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/scalar_tensor.h>

namespace trainyard {

Dropout DecoderModules::dropout(double probability, TensorId site, const Batch& batch) const {
  if (probability == 0) return {};
  const std::uint64_t key = RandomKey(0).with(spec.tensors[site].name).bits();
  return {batch.dropout_keys, static_cast<std::uint32_t>(key), probability};
}

ResidualAndNorm DecoderModules::add_norm(const Tensor& residual, const Tensor& branch, const NormSpec& module) const {
  const Weight& weight = weights[module.weight];
  if (const NormKind kind = net.decoder.norm; kind != NormKind::kLayer) {
    return add_rms_norm(residual, branch, weight, net.decoder.norm_eps, kind == NormKind::kRmsOnePlus);
  }
  const Tensor sum = branch.defined() ? residual + branch : residual;
  return {sum, Recomputable{layer_norm(sum, weight, weights[*module.bias], net.decoder.norm_eps)}};
}

Tensor tracked_copy(const Weight& weight) {
  const Tensor copy = weight.value.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  return with_backward(copy, {}, weight.trained, [&weight](const Tensor& gradient) {
    weight.gradient.add_(gradient);
    return Tensor();
  });
}

double rounded_to(at::ScalarType dtype, double value) { return at::scalar_tensor(value, dtype).item<double>(); }

Recomputable activate(const Tensor& up, Activation activation) {
  if (is_gated(activation)) return glu(up, activation == Activation::kSwiglu ? Gate::kSilu : Gate::kGeluTanh);
  return {at::gelu(up, activation == Activation::kGeluTanh ? "tanh" : "none")};
}

}  // namespace trainyard
