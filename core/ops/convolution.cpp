#include "ops/convolution.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "kernels/autograd.h"
#include "kernels/matmul.h"

namespace trainyard {
namespace {

/// The side of the padded input that the taps read.
std::int64_t padded_side(const Conv2d& conv) { return (conv.side - 1) * conv.stride + conv.taps; }

/// Zero-pads or crops to `side`, shifting the contents by `shift`.
Tensor pad_or_crop(const Tensor& x, std::int64_t shift, std::int64_t side) {
  const std::int64_t after = side - shift - x.size(1);
  return shift == 0 && after == 0 ? x : at::constant_pad_nd(x, {0, 0, shift, after, shift, after});
}

/// A view: [images, side, side, taps, taps, channels].
Tensor windows(const Tensor& padded, const Conv2d& conv) {
  return padded.unfold(1, conv.taps, conv.stride).unfold(2, conv.taps, conv.stride).permute({0, 1, 2, 4, 5, 3});
}

/// im2col: [images·side·side, taps·taps·inputs].
Tensor patches(const Tensor& x, const Conv2d& conv) {
  const Tensor padded = pad_or_crop(x, conv.padding - conv.first_tap, padded_side(conv));
  return windows(padded, conv).reshape({-1, conv.taps * conv.taps * x.size(3)});
}

/// A view of a weight or its gradient: [outputs, taps, taps, inputs].
Tensor used_taps(const Tensor& kernel, const Conv2d& conv) {
  return kernel.narrow(2, conv.first_tap, conv.taps).narrow(3, conv.first_tap, conv.taps).permute({0, 2, 3, 1});
}

/// [outputs, taps·taps·inputs]
Tensor kernel_matrix(const Conv2d& conv) { return used_taps(conv.weight->value, conv).flatten(1); }

void add_weight_gradients(const Tensor& dy, const Tensor& x, const Conv2d& conv) {
  const Tensor gradient = used_taps(conv.weight->gradient, conv);
  gradient.add_(matmul_fp32(dy.t(), patches(x, conv)).view(gradient.sizes()));
  conv.bias->gradient.add_(dy.sum(0, false, at::kFloat));
}

Tensor input_gradient(const Tensor& dy, const Tensor& x, const Conv2d& conv) {
  const Tensor d_patches = matmul_fp32(dy, kernel_matrix(conv));
  const Tensor padded = at::zeros({x.size(0), padded_side(conv), padded_side(conv), x.size(3)}, d_patches.options());
  const Tensor destinations = windows(padded, conv);
  const Tensor parts = d_patches.view(destinations.sizes());
  // Windows overlap, so they are added one at a time.
  for (std::int64_t row = 0; row < conv.side; ++row) {
    for (std::int64_t column = 0; column < conv.side; ++column) {
      destinations.select(1, row).select(1, column).add_(parts.select(1, row).select(1, column));
    }
  }
  return pad_or_crop(padded, conv.first_tap - conv.padding, x.size(1)).to(x.scalar_type());
}

}  // namespace

Tensor conv2d(const Tensor& input, const Conv2d& conv) {
  const Tensor x = input.detach();
  Tensor y = matmul_fp32(patches(x, conv), kernel_matrix(conv).t());
  y = y.add_(conv.bias->value.to(at::kFloat)).to(x.scalar_type()).view({x.size(0), conv.side, conv.side, -1});

  const bool needs_input_gradient = input.requires_grad();
  return with_backward(y, input, conv.weight->trained, [x, conv, needs_input_gradient](const Tensor& gradient) {
    const Tensor dy = gradient.reshape({-1, gradient.size(3)});
    if (conv.weight->trained) add_weight_gradients(dy, x, conv);
    return needs_input_gradient ? input_gradient(dy, x, conv) : Tensor();
  });
}

}  // namespace trainyard
