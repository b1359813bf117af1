#include "ops/elementwise.h"

#include <ATen/TensorOperators.h>

namespace trainyard {

Recomputable swiglu(const Tensor& gate_up) {
  const Tensor x = gate_up.detach();
  const auto forward = [x] { return kernels_for(x).swiglu(x); };
  const auto backward = [x](const Tensor& dy) { return kernels_for(x).swiglu_backward(dy, x); };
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
