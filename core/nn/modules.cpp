#include "nn/modules.h"
#include <ATen/TensorOperators.h>

namespace trainyard {

Dropout DecoderModules::dropout(double probability, TensorId site, const Batch& batch) const {
  if (probability == 0) return {};
  const std::uint64_t key = RandomKey(0).with(spec.tensors[site].name).bits();
  return {batch.dropout_keys, static_cast<std::uint32_t>(key), probability};
}

ResidualAndNorm DecoderModules::add_norm(const Tensor& residual, const Tensor& branch, const NormSpec& module) const {
  const Weight& weight = weights[module.weight];
  if (net.decoder.norm != NormKind::kLayer) return add_rms_norm(residual, branch, weight, net.decoder.norm_eps);
  const Tensor sum = branch.defined() ? residual + branch : residual;
  return {sum, Recomputable{layer_norm(sum, weight, weights[*module.bias], net.decoder.norm_eps)}};
}

}  // namespace trainyard
