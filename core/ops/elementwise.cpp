#include "ops/elementwise.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>

#include <cmath>

#include "ops/autograd.h"

namespace trainyard {
namespace {

Tensor turn(const Tensor& x, std::int64_t turned_heads, const Rotation& rotation, int direction) {
  Tensor y = at::empty_like(x, at::MemoryFormat::Contiguous);
  const Tensors from = x.slice(1, 0, turned_heads).chunk(2, 2);
  Tensors to = y.slice(1, 0, turned_heads).chunk(2, 2);
  at::mul_out(to[0], from[0], rotation.cos).addcmul_(from[1], rotation.sin, -direction);
  at::mul_out(to[1], from[1], rotation.cos).addcmul_(from[0], rotation.sin, direction);
  y.slice(1, turned_heads).copy_(x.slice(1, turned_heads));
  return y;
}

/// MurmurHash3's finaliser, in place on int32. The masks make the signed shifts logical ones.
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

}  // namespace

Tensor swiglu(const Tensor& gate_and_values) {
  const Tensor x = gate_and_values.detach();
  const Tensors halves = x.chunk(2, 1);
  return with_backward(at::silu(halves[0]).mul_(halves[1]), gate_and_values, false, [x](const Tensor& dy) {
    Tensor dx = at::empty_like(x);
    const Tensors from = x.chunk(2, 1);
    Tensors to = dx.chunk(2, 1);
    at::silu_backward_out(to[0], dy, from[0]).mul_(from[1]);
    at::silu_out(to[1], from[0]).mul_(dy);
    return dx;
  });
}

Rotation make_rotation(const Tensor& positions, const Tensor& frequencies, at::ScalarType type) {
  const Tensor angles = positions.to(at::kFloat).view({-1, 1, 1}) * frequencies;
  return {angles.cos().to(type), angles.sin().to(type)};
}

Tensor rotate(const Tensor& heads, std::int64_t turned_heads, const Rotation& rotation) {
  return with_backward(turn(heads.detach(), turned_heads, rotation, 1), heads, false,
                       [turned_heads, rotation](const Tensor& dy) { return turn(dy, turned_heads, rotation, -1); });
}

Tensor dropout_mask(const Tensor& token_keys, std::uint64_t site, std::int64_t width, double probability,
                    at::ScalarType type) {
  const Tensor columns =
      scramble(at::arange(width, token_keys.options()).bitwise_xor_(static_cast<std::int32_t>(site)));
  const Tensor bits = scramble(token_keys.unsqueeze(1).bitwise_xor(columns));
  const auto threshold = static_cast<std::int32_t>(std::floor((probability - 0.5) * 0x1p32));
  return bits.ge(threshold).to(type).div_(1 - probability);
}

}  // namespace trainyard
