#include <ATen/TensorOperators.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/tensor.h>

#include "ops/autograd.h"
#include "ops/kernels/kernels.h"
#include "ops/nf4.h"
#include "plan/model_spec.h"

namespace trainyard {

Normalized Kernels::rms_norm(const Tensor& x, const Tensor& gain, double eps) const {
  const Tensor inverse_rms =
      at::linalg_vector_norm(x, 2, 1, true, at::kFloat).square_().div_(x.size(1)).add_(eps).rsqrt_();
  return {(x * inverse_rms).to(x.scalar_type()).mul_(gain), inverse_rms};
}

Tensor Kernels::rms_norm_backward(const Tensor& dy, const Tensor& x, const Tensor& inverse_rms, const Tensor& gain,
                                  const Tensor& gain_gradient) const {
  const Tensor normal = x * inverse_rms;
  const Tensor wide_gain = gain.to(at::kFloat);
  const Tensor dy_normal = dy * normal;
  if (gain_gradient.defined()) gain_gradient.add_(dy_normal.sum(0));
  // Normalising discards the part of the gradient that lies along the input.
  const Tensor along_input = dy_normal.mv(wide_gain).div_(x.size(1)).unsqueeze(1);
  return (dy * wide_gain).addcmul_(normal, along_input, -1).mul_(inverse_rms).to(x.scalar_type());
}

Tensor Kernels::swiglu(const Tensor& x) const {
  const Tensors halves = x.chunk(2, 1);
  return at::silu(halves[0]).mul_(halves[1]);
}

Tensor Kernels::swiglu_backward(const Tensor& dy, const Tensor& x) const {
  Tensor dx = at::empty_like(x);
  const Tensors from = x.chunk(2, 1);
  Tensors to = dx.chunk(2, 1);
  at::silu_backward_out(to[0], dy, from[0]).mul_(from[1]);
  at::silu_out(to[1], from[0]).mul_(dy);
  return dx;
}

Tensor Kernels::turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation, int direction) const {
  Tensor y = at::empty_like(x, at::MemoryFormat::Contiguous);
  const Tensors from = x.slice(1, 0, turned_heads).chunk(2, 2);
  Tensors to = y.slice(1, 0, turned_heads).chunk(2, 2);
  at::mul_out(to[0], from[0], rotation.cos).addcmul_(from[1], rotation.sin, -direction);
  at::mul_out(to[1], from[1], rotation.cos).addcmul_(from[0], rotation.sin, direction);
  y.slice(1, turned_heads).copy_(x.slice(1, turned_heads));
  return y;
}

SoftmaxLoss Kernels::softmax_loss(const Tensor& logits, const Tensor& targets,
                                  std::optional<double> gradient_scale) const {
  // One buffer holds in turn the logits, their exponentials and their gradient.
  const Tensor buffer = logits.to(at::kFloat);
  const Tensor target_columns = targets.unsqueeze(1);
  const auto [largest, guesses] = buffer.max(1, true);
  const Tensor target_logits = buffer.sub_(largest).gather(1, target_columns);
  const Tensor sums = buffer.exp_().sum(1, true);
  SoftmaxLoss result{sums.log().sub_(target_logits).squeeze(1), guesses.squeeze(1).eq(targets)};
  if (!gradient_scale) return result;

  buffer.mul_(sums.reciprocal().mul_(*gradient_scale));
  result.gradient = buffer.scatter_add_(1, target_columns, at::full_like(target_logits, -*gradient_scale));
  return result;
}

Tensor Kernels::dequantize(const Tensor& blocks, at::ScalarType type) const {
  // A byte is two codes, so one look-up gives two neighbours.
  std::vector<float> pairs;
  for (const float second : kNf4Levels) {
    for (const float first : kNf4Levels) pairs.insert(pairs.end(), {first, second});
  }
  const Tensor table = at::tensor(pairs, blocks.options()).view({-1, 2});
  const Tensor bytes = blocks.slice(1, 0, kNf4Words - 1).view(at::kByte).to(at::kInt).flatten();
  return table.index_select(0, bytes).view({-1, kNf4Elements}).mul_(blocks.slice(1, kNf4Words - 1)).to(type);
}

}  // namespace trainyard
