#include "ops/elementwise.h"

#include <ATen/TensorOperators.h>

namespace trainyard {

Remakable swiglu(const Tensor& gate_and_values) {
  const Tensor x = gate_and_values.detach();
  const auto make = [x] { return kernels_for(x).swiglu(x); };
  const auto backward = [x](const Tensor& dy) { return kernels_for(x).swiglu_backward(dy, x); };
  return {with_backward(make(), gate_and_values, false, backward), make};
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

Tensor drop(const Tensor& input, const Dropout& dropout) {
  if (!dropout.is_on()) return input;
  const auto apply = [dropout](const Tensor& x) { return kernels_for(x).drop(x, dropout); };
  return with_backward(apply(input.detach()), input, false, apply);
}

}  // namespace trainyard
