#include "ops/convolution.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "kernels/autograd.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

/// A CPU's product would widen its operands anyway, and they are smaller before they are spread into patches.
at::ScalarType operand_type(const Tensor& x) { return backend_of(x).has_mixed_matmul ? x.scalar_type() : at::kFloat; }

/// The side of the padded input that the taps read.
std::int64_t reach(const Convolution& map) { return (map.side - 1) * map.stride + map.taps; }

/// Pads with zeros or crops until the side is `side`, moving the contents by `shift`.
Tensor reframe(const Tensor& maps, std::int64_t shift, std::int64_t side) {
  const std::int64_t after = side - shift - maps.size(1);
  return shift == 0 && after == 0 ? maps : at::constant_pad_nd(maps, {0, 0, shift, after, shift, after});
}

/// A view: [images, side, side, taps, taps, channels].
Tensor windows(const Tensor& padded, const Convolution& map) {
  return padded.unfold(1, map.taps, map.stride).unfold(2, map.taps, map.stride).permute({0, 1, 2, 4, 5, 3});
}

/// [images·side·side, taps·taps·inputs]
Tensor patches(const Tensor& x, const Convolution& map) {
  const Tensor padded = reframe(x.to(operand_type(x)), map.padding - map.first_tap, reach(map));
  return windows(padded, map).reshape({-1, map.taps * map.taps * x.size(3)});
}

/// A view of a weight or its gradient: [outputs, taps, taps, inputs].
Tensor used_taps(const Tensor& kernel, const Convolution& map) {
  return kernel.narrow(2, map.first_tap, map.taps).narrow(3, map.first_tap, map.taps).permute({0, 2, 3, 1});
}

/// [outputs, taps·taps·inputs]
Tensor kernel_matrix(const Convolution& map) {
  const Tensor taps = used_taps(map.weight->value, map);
  return taps.new_empty(taps.sizes(), operand_type(taps)).copy_(taps).flatten(1);
}

void add_weight_gradients(const Tensor& dy, const Tensor& x, const Convolution& map) {
  const Tensor gradient = used_taps(map.weight->gradient, map);
  gradient.add_(product_fp32(dy.t(), patches(x, map)).view(gradient.sizes()));
  map.bias->gradient.add_(dy.sum(0, false, at::kFloat));
}

Tensor input_gradient(const Tensor& dy, const Tensor& x, const Convolution& map) {
  const Tensor by_patch = product_fp32(dy, kernel_matrix(map));
  const Tensor padded = at::zeros({x.size(0), reach(map), reach(map), x.size(3)}, by_patch.options());
  const Tensor places = windows(padded, map);
  const Tensor parts = by_patch.view(places.sizes());
  // Windows overlap, so each is added by itself.
  for (std::int64_t row = 0; row < map.side; ++row) {
    for (std::int64_t column = 0; column < map.side; ++column) {
      places.select(1, row).select(1, column).add_(parts.select(1, row).select(1, column));
    }
  }
  return reframe(padded, map.first_tap - map.padding, x.size(1)).to(x.scalar_type());
}

}  // namespace

Tensor convolve(const Tensor& input, const Convolution& map) {
  const Tensor x = input.detach();
  Tensor y = product_fp32(patches(x, map), kernel_matrix(map).t());
  y = y.add_(map.bias->value.to(at::kFloat)).to(x.scalar_type()).view({x.size(0), map.side, map.side, -1});

  const bool hands_down = input.requires_grad();
  return with_backward(y, input, map.weight->trained, [x, map, hands_down](const Tensor& gradient) {
    const Tensor dy = gradient.to(operand_type(x)).reshape({-1, gradient.size(3)});
    if (map.weight->trained) add_weight_gradients(dy, x, map);
    return hands_down ? input_gradient(dy, x, map) : Tensor();
  });
}

}  // namespace trainyard
