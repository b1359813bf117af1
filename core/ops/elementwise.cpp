#include "ops/elementwise.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>

#include <cmath>

#include "ops/autograd.h"

namespace trainyard {
namespace {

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
  return with_backward(kernels_for(x).swiglu(x), gate_and_values, false,
                       [x](const Tensor& dy) { return kernels_for(x).swiglu_backward(dy, x); });
}

Rotation make_rotation(const Tensor& positions, const Tensor& frequencies, at::ScalarType type) {
  const Tensor angles = positions.to(at::kFloat).view({-1, 1, 1}) * frequencies;
  return {angles.cos().to(type), angles.sin().to(type)};
}

Tensor rotate(const Tensor& heads, std::int64_t turned_heads, const Rotation& rotation) {
  const auto turn = [turned_heads, rotation](const Tensor& x, int direction) {
    return kernels_for(x).turn(x, turned_heads, rotation, direction);
  };
  return with_backward(turn(heads.detach(), 1), heads, false, [turn](const Tensor& dy) { return turn(dy, -1); });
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
