#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/tensor.h>

#include <cmath>

#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/sigmoid_backward.h>
#include "base/nf4_layout.h"
#include "kernels/autograd.h"
#include "kernels/kernels.h"
#include "kernels/nf4.h"

// The reference implementation of the kernels, in ATen.

namespace trainyard {
namespace {

/// element::scramble, in place on int32. The masks make the signed shifts logical ones.
Tensor scramble(const Tensor& bits) {
  const auto xor_shift = [&](int shift) {
    bits.bitwise_xor_(bits.bitwise_right_shift(shift).bitwise_and_((1 << (32 - shift)) - 1));
  };
  xor_shift(16);
  bits.mul_(static_cast<std::int32_t>(0x85ebca6bU));
  xor_shift(13);
  bits.mul_(static_cast<std::int32_t>(0xc2b2ae35U));
  xor_shift(16);
  return bits;
}

/// Rounds fp32 to bf16 stochastically, using the lowest 16 bits of `noise`.
void round_stochastically(const Tensor& rounded, const Tensor& values, const Tensor& noise) {
  rounded.view(at::kShort).copy_(values.view(at::kInt).add(noise.bitwise_and(0xffff)).bitwise_right_shift_(16));
}

/// What the normalized `x` is multiplied by, in fp32.
Tensor norm_factors(const NormWeight& weight, const Tensor& x) {
  if (!weight.value.defined()) return at::ones({x.size(1)}, x.options().dtype(at::kFloat));
  return weight.adds_one ? weight.value.to(at::kFloat) + 1 : weight.value.to(at::kFloat);
}

}  // namespace

GluPair GluPair::halves_of(const Tensor& gate_up) {
  const std::int64_t width = gate_up.size(1) / 2;
  return {gate_up.narrow(1, 0, width), gate_up.narrow(1, width, width)};
}

element::DropoutFactors Dropout::factors() const {
  return {site, static_cast<int>(std::floor((probability - 0.5) * 0x1p32)), 1 / static_cast<float>(1 - probability)};
}

RmsNormResult Kernels::rms_norm(const Tensor& x, const Tensor& branch, const NormWeight& weight, double eps) const {
  const Tensor input = branch.defined() ? x + branch : x;
  const Tensor inverse_rms =
      at::linalg_vector_norm(input, 2, 1, true, at::kFloat).square_().div_(x.size(1)).add_(eps).rsqrt_();
  if (!weight.adds_one) return {(input * inverse_rms).to(x.scalar_type()).mul_(weight.value), inverse_rms, input};
  return {(input * inverse_rms).mul_(norm_factors(weight, x)).to(x.scalar_type()), inverse_rms, input};
}

Tensor Kernels::rms_norm_backward(const Tensor& dy, const Tensor& d_residual, const RmsNormResult& forward,
                                  const NormWeight& weight, const Tensor& weight_gradient) const {
  const Tensor& x = forward.input;
  const Tensor normalized = x * forward.inverse_rms;
  const Tensor weight_fp32 = norm_factors(weight, x);
  const Tensor dy_normalized = dy * normalized;
  if (weight_gradient.defined()) weight_gradient.add_(dy_normalized.sum(0));
  const Tensor projection = dy_normalized.mv(weight_fp32).div_(x.size(1)).unsqueeze(1);
  const Tensor dx = (dy * weight_fp32).addcmul_(normalized, projection, -1).mul_(forward.inverse_rms);
  return (d_residual.defined() ? dx.add_(d_residual) : dx).to(x.scalar_type());
}

Tensor Kernels::glu(const Tensor& gate, const Tensor& up, Gate function) const {
  if (function == Gate::kSilu) return at::silu(gate).mul_(up);
  return (function == Gate::kGeluTanh ? at::gelu(gate, "tanh") : gate.sigmoid()).mul_(up);
}

void Kernels::glu_backward(const Tensor& dy, const GluPair& inputs, Gate function, const GluPair& gradients) const {
  auto [d_gate, d_up] = gradients;
  if (function == Gate::kSilu) {
    at::silu_out(d_up, inputs.gate);
    at::silu_backward_out(d_gate, dy, inputs.gate);
  } else if (function == Gate::kGeluTanh) {
    at::gelu_out(d_up, inputs.gate, "tanh");
    at::gelu_backward_out(d_gate, dy, inputs.gate, "tanh");
  } else {
    at::sigmoid_backward_out(d_gate, dy, d_up.copy_(inputs.gate).sigmoid_());
  }
  d_gate.mul_(inputs.up);
  d_up.mul_(dy);
}

Tensor Kernels::rope(const Tensor& x, std::int64_t num_rope_heads, const RopeCosSin& cos_sin, int direction) const {
  Tensor y = x.clone(at::MemoryFormat::Contiguous);
  const auto halves_of = [&](const Tensor& heads) {
    return heads.slice(1, 0, num_rope_heads).slice(2, 0, 2 * cos_sin.cos.size(2)).chunk(2, 2);
  };
  const Tensors from = halves_of(x);
  const Tensors to = halves_of(y);
  to[0].mul_(cos_sin.cos).addcmul_(from[1], cos_sin.sin, -direction);
  to[1].mul_(cos_sin.cos).addcmul_(from[0], cos_sin.sin, direction);
  return y;
}

SoftmaxLoss Kernels::softmax_loss(const Tensor& logits, const Tensor& targets, double softcap,
                                  std::optional<double> gradient_scale, at::ScalarType dtype) const {
  // One buffer holds the logits, then their exponentials, then their gradient.
  const Tensor buffer = logits.to(at::kFloat);
  Tensor slopes;
  if (softcap > 0) {
    buffer.div_(softcap).tanh_();
    if (gradient_scale) slopes = buffer.square().neg_().add_(1);
    buffer.mul_(softcap);
  }
  const Tensor target_columns = targets.unsqueeze(1);
  const auto [max_logits, argmax] = buffer.max(1, true);
  const Tensor target_logits = buffer.sub_(max_logits).gather(1, target_columns);
  const Tensor sums = buffer.exp_().sum(1, true);
  SoftmaxLoss result{sums.log().sub_(target_logits).squeeze(1), argmax.squeeze(1).eq(targets)};
  if (!gradient_scale) return result;

  buffer.mul_(sums.reciprocal().mul_(*gradient_scale));
  buffer.scatter_add_(1, target_columns, at::full_like(target_logits, -*gradient_scale));
  result.gradient = (slopes.defined() ? buffer.mul_(slopes) : buffer).to(dtype);
  return result;
}

Tensor Kernels::dequantize(const Tensor& blocks, at::ScalarType dtype) const {
  // A byte is two codes, so one look-up gives two neighbours.
  std::vector<float> pairs;
  for (const float second : kNf4Levels) {
    for (const float first : kNf4Levels) pairs.insert(pairs.end(), {first, second});
  }
  const Tensor table = at::tensor(pairs, blocks.options()).view({-1, 2});
  const Tensor bytes = blocks.slice(1, 0, kNf4Words - 1).view(at::kByte).to(at::kInt).flatten();
  return table.index_select(0, bytes).view({-1, kNf4Elements}).mul_(blocks.slice(1, kNf4Words - 1)).to(dtype);
}

Tensor Kernels::apply_dropout(const Tensor& x, const Dropout& dropout) const {
  const element::DropoutFactors factors = dropout.factors();
  const Tensor& keys = dropout.token_keys;
  const Tensor columns = scramble(at::arange(x.size(1), keys.options()).bitwise_xor_(static_cast<int>(factors.site)));
  return (x * scramble(keys.unsqueeze(1).bitwise_xor(columns)).ge(factors.threshold)).mul_(factors.scale);
}

void Kernels::adam(const AdamBuffers& buffers, const element::AdamFactors& factors) const {
  const Tensor& master = buffers.master;
  const Tensor gradient = (buffers.gradient * factors.grad_scale).add_(master, factors.l2_decay);
  const Tensor exp_avg = buffers.exp_avg.to(at::kFloat).lerp_(gradient, factors.one_minus_beta1);
  const Tensor exp_avg_sq =
      buffers.exp_avg_sq.to(at::kFloat).mul_(factors.beta2).addcmul_(gradient, gradient, factors.one_minus_beta2);
  master.mul_(factors.decay_factor)
      .addcdiv_(exp_avg, exp_avg_sq.sqrt().mul_(factors.inv_sqrt_bias_correction2).add_(factors.eps),
                -factors.step_size);
  if (buffers.rounded.defined()) buffers.rounded.copy_(master);
  if (buffers.exp_avg.scalar_type() == at::kFloat) return;

  const Tensor noise =
      scramble(at::arange(master.numel(), master.options().dtype(at::kInt)).add_(static_cast<int>(factors.noise_key)));
  round_stochastically(buffers.exp_avg, exp_avg, noise);
  round_stochastically(buffers.exp_avg_sq, exp_avg_sq, noise.bitwise_right_shift(16));
}

}  // namespace trainyard
