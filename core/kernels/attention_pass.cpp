#include "kernels/attention_pass.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/searchsorted.h>

namespace trainyard {

Tensor apply_sinks(const AttentionPass& pass, const Tensor& sinks) {
  if (sinks.defined()) pass.output.mul_((pass.logsumexp - sinks.detach()).sigmoid_().unsqueeze(2));
  return pass.output;
}

Tensor attach_backward(const AttentionPass& pass, const Tensor& qkv, const Tensor& sinks) {
  if (!sinks.defined()) return with_backward(pass.output, qkv, false, pass.backward);
  const auto backward = [pass, sinks = sinks.detach()](const Tensors& gradients) {
    const Tensor& dy = gradients.front();
    const Tensor margin = pass.logsumexp - sinks;
    const Tensor d_sinks = softmax_delta(dy, pass.output).mul_(margin.neg().sigmoid_()).sum(0).neg_();
    // The kernel's probabilities are too large by the inverse of the keys' share, which is taken out of dy instead.
    Tensor keys_dy = at::empty(dy.sizes(), dy.options());
    at::mul_out(keys_dy, dy, margin.sigmoid().unsqueeze(2));
    return Tensors{pass.backward(keys_dy), d_sinks};
  };
  return with_joint_backward({apply_sinks(pass, sinks)}, {qkv, sinks}, false, backward).front();
}

Tensor softmax_delta(const Tensor& dy, const Tensor& output) {
  return dy.to(at::kFloat, /*non_blocking=*/false, /*copy=*/true).mul_(output).sum(2);
}

Tensor unpad_logsumexp(const Tensor& padded, const Tensor& offsets, std::int64_t rows) {
  const Tensor row = at::arange(rows, offsets.options());
  const Tensor sample = at::searchsorted(offsets.slice(0, 1), row, /*out_int32=*/true, /*right=*/true);
  const Tensor place = (row - offsets.index_select(0, sample)).add_(sample, padded.size(2));
  return padded.transpose(1, 2).flatten(0, 1).index_select(0, place);
}

}  // namespace trainyard
