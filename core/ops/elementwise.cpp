#include "ops/elementwise.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>

namespace trainyard {

Recomputable glu(const Tensor& gate, const Tensor& up, Gate function) {
  const GluPair in{gate.detach(), up.detach()};
  const auto forward = [in, function] { return kernels_for(in.up).glu(in.gate, in.up, function); };
  const auto backward = [in, function](const Tensors& dy) {
    const GluPair gradients{at::empty(in.up.sizes(), in.up.options()), at::empty(in.up.sizes(), in.up.options())};
    kernels_for(in.up).glu_backward(dy.front(), in, function, gradients);
    return Tensors{gradients.gate, gradients.up};
  };
  return {with_joint_backward({forward()}, {gate, up}, false, backward).front(), forward};
}

Recomputable glu(const Tensor& gate_up, Gate function) {
  const GluPair in = GluPair::halves_of(gate_up.detach());
  const auto forward = [in, function] { return kernels_for(in.up).glu(in.gate, in.up, function); };
  const auto backward = [in, function](const Tensor& dy) {
    Tensor dx = at::empty({dy.size(0), 2 * dy.size(1)}, dy.options());
    kernels_for(dy).glu_backward(dy, in, function, GluPair::halves_of(dx));
    return dx;
  };
  return {with_backward(forward(), gate_up, false, backward), forward};
}

RopeCosSin make_rope_cos_sin(const Tensor& positions, const Tensor& inv_freq, at::ScalarType dtype) {
  const Tensor angles = positions.to(at::kFloat).view({-1, 1, 1}) * inv_freq;
  return {angles.cos().to(dtype), angles.sin().to(dtype)};
}

Tensor apply_rope(const Tensor& qkv, std::int64_t num_rope_heads, const RopeCosSin& cos_sin) {
  const auto rotate_by = [num_rope_heads, cos_sin](const Tensor& x, int direction) {
    return kernels_for(x).rope(x, num_rope_heads, cos_sin, direction);
  };
  return with_backward(rotate_by(qkv.detach(), 1), qkv, false,
                       [rotate_by](const Tensor& dy) { return rotate_by(dy, -1); });
}

Tensor apply_dropout(const Tensor& input, const Dropout& dropout) {
  if (!dropout.is_on()) return input;
  const auto apply = [dropout](const Tensor& x) { return kernels_for(x).apply_dropout(x, dropout); };
  return with_backward(apply(input.detach()), input, false, apply);
}

}  // namespace trainyard
