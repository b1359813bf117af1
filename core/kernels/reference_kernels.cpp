#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/tensor.h>

#include <cmath>

#include "base/nf4_layout.h"
#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/nf4.h"

namespace trainyard {
namespace {

/// element::scramble, in place on int32. The masks make the signed shifts logical ones.
Tensor scramble(const Tensor& bits) {
  const auto fold = [&](int shift) {
    bits.bitwise_xor_(bits.bitwise_right_shift(shift).bitwise_and_((1 << (32 - shift)) - 1));
  };
  fold(16);
  bits.mul_(static_cast<std::int32_t>(0x85ebca6bU));
  fold(13);
  bits.mul_(static_cast<std::int32_t>(0xc2b2ae35U));
  fold(16);
  return bits;
}

/// The lowest 16 bits of `noise` decide the rounding.
void round_at_random(const Tensor& rounded, const Tensor& values, const Tensor& noise) {
  rounded.view(at::kShort).copy_(values.view(at::kInt).add(noise.bitwise_and(0xffff)).bitwise_right_shift_(16));
}

}  // namespace

element::DropoutFactors Dropout::factors() const {
  return {site, static_cast<int>(std::floor((probability - 0.5) * 0x1p32)), 1 / static_cast<float>(1 - probability)};
}

Normalized Kernels::rms_norm(const Tensor& x, const Tensor& update, const Tensor& gain, double eps) const {
  const Tensor input = update.defined() ? x + update : x;
  const Tensor inverse_rms =
      at::linalg_vector_norm(input, 2, 1, true, at::kFloat).square_().div_(x.size(1)).add_(eps).rsqrt_();
  return {(input * inverse_rms).to(x.scalar_type()).mul_(gain), inverse_rms, input};
}

Tensor Kernels::rms_norm_backward(const Tensor& dy, const Tensor& bypass, const Normalized& forward, const Tensor& gain,
                                  const Tensor& gain_gradient) const {
  const Tensor& x = forward.input;
  const Tensor normal = x * forward.inverse_rms;
  const Tensor wide_gain = gain.to(at::kFloat);
  const Tensor dy_normal = dy * normal;
  if (gain_gradient.defined()) gain_gradient.add_(dy_normal.sum(0));
  const Tensor along_input = dy_normal.mv(wide_gain).div_(x.size(1)).unsqueeze(1);
  const Tensor dx = (dy * wide_gain).addcmul_(normal, along_input, -1).mul_(forward.inverse_rms);
  return (bypass.defined() ? dx.add_(bypass) : dx).to(x.scalar_type());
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

Tensor Kernels::drop(const Tensor& x, const Dropout& dropout) const {
  const element::DropoutFactors with = dropout.factors();
  const Tensor& keys = dropout.token_keys;
  const Tensor columns = scramble(at::arange(x.size(1), keys.options()).bitwise_xor_(static_cast<int>(with.site)));
  return (x * scramble(keys.unsqueeze(1).bitwise_xor(columns)).ge(with.threshold)).mul_(with.gain);
}

void Kernels::adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const {
  const Tensor& master = buffers.master;
  const Tensor gradient = (buffers.gradient * factors.of_gradient).add_(master, factors.added_decay);
  const Tensor mean = buffers.mean.to(at::kFloat).lerp_(gradient, factors.mean_rate);
  const Tensor square =
      buffers.square.to(at::kFloat).mul_(factors.of_square).addcmul_(gradient, gradient, factors.square_rate);
  master.mul_(factors.of_weight).addcdiv_(mean, square.sqrt().mul_(factors.of_root).add_(factors.eps), -factors.step);
  if (buffers.rounded.defined()) buffers.rounded.copy_(master);
  if (buffers.mean.scalar_type() == at::kFloat) return;

  const Tensor noise =
      scramble(at::arange(master.numel(), master.options().dtype(at::kInt)).add_(static_cast<int>(factors.noise_key)));
  round_at_random(buffers.mean, mean, noise);
  round_at_random(buffers.square, square, noise.bitwise_right_shift(16));
}

}  // namespace trainyard
