#include "ops/conv1d.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include <vector>

#include "kernels/autograd.h"

namespace trainyard {
namespace {

/// The clips, each zero-padded on both sides for a kernel of size `kernel_size`.
struct PaddedClips {
  Tensor rows;
  Tensor windows;  ///< The row at which each output's window begins.
};

PaddedClips pad_clips(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t kernel_size,
                      std::int64_t stride) {
  std::vector<std::int64_t> destinations;
  std::vector<std::int64_t> windows;
  std::int64_t first = 0;
  for (const std::int64_t length : lengths) {
    for (std::int64_t row = 0; row < length; ++row) {
      destinations.push_back(first + (kernel_size - 1) / 2 + row);
      if (row % stride == 0) windows.push_back(first + row);
    }
    first += length + kernel_size - 1;
  }
  const at::Device device = input.device();
  return {at::zeros({first, input.size(1)}, input.options()).index_copy(0, to_device(destinations, device), input),
          to_device(windows, device)};
}

}  // namespace

Tensor unfold_clips(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t kernel_size,
                    std::int64_t stride) {
  const PaddedClips padded = pad_clips(input, lengths, kernel_size, stride);
  return padded.rows.unfold(0, kernel_size, 1).index_select(0, padded.windows).flatten(1);
}

Tensor depthwise_conv1d(const Tensor& input, std::span<const std::int64_t> lengths, const Weight& weight) {
  // Autograd may save a copy, but must not save a view of the chunk.
  const Tensor copy = weight.value.squeeze(1).t().to(at::kFloat).clone(at::MemoryFormat::Contiguous);
  const Tensor per_tap = with_backward(copy, {}, weight.trained, [&weight](const Tensor& dy) {
    weight.gradient.squeeze(1).add_(dy.t());
    return Tensor();
  });
  const std::int64_t kernel_size = per_tap.size(0);
  const PaddedClips padded = pad_clips(input.to(at::kFloat), lengths, kernel_size, 1);
  const std::int64_t outputs = padded.rows.size(0) - kernel_size + 1;
  Tensor sum = padded.rows.narrow(0, 0, outputs) * per_tap[0];
  for (std::int64_t tap = 1; tap < kernel_size; ++tap) sum.addcmul_(padded.rows.narrow(0, tap, outputs), per_tap[tap]);
  return sum.index_select(0, padded.windows).to(input.scalar_type());
}

}  // namespace trainyard
