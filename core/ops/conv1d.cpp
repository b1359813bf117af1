#include "ops/conv1d.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include <vector>

#include "kernels/autograd.h"

namespace trainyard {
namespace {

/// The clips with enough rows of zeros round each for a kernel of `taps`.
struct Spaced {
  Tensor rows;
  Tensor windows;  ///< The row at which each output's window begins.
};

Spaced space_out(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t taps, std::int64_t stride) {
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> windows;
  std::int64_t first = 0;
  for (const std::int64_t length : lengths) {
    for (std::int64_t row = 0; row < length; ++row) {
      places.push_back(first + (taps - 1) / 2 + row);
      if (row % stride == 0) windows.push_back(first + row);
    }
    first += length + taps - 1;
  }
  const at::Device device = input.device();
  return {at::zeros({first, input.size(1)}, input.options()).index_copy(0, to_device(places, device), input),
          to_device(windows, device)};
}

}  // namespace

Tensor patches_over_time(const Tensor& input, std::span<const std::int64_t> lengths, std::int64_t taps,
                         std::int64_t stride) {
  const Spaced spaced = space_out(input, lengths, taps, stride);
  return spaced.rows.unfold(0, taps, 1).index_select(0, spaced.windows).flatten(1);
}

Tensor depthwise_over_time(const Tensor& input, std::span<const std::int64_t> lengths, const Weight& weight) {
  // Autograd may keep a copy, where it must not keep a view of the chunk.
  const Tensor copy = weight.value.squeeze(1).t().to(at::kFloat).clone(at::MemoryFormat::Contiguous);
  const Tensor by_tap = with_backward(copy, {}, weight.trained, [&weight](const Tensor& dy) {
    weight.gradient.squeeze(1).add_(dy.t());
    return Tensor();
  });
  const std::int64_t taps = by_tap.size(0);
  const Spaced spaced = space_out(input.to(at::kFloat), lengths, taps, 1);
  const std::int64_t outputs = spaced.rows.size(0) - taps + 1;
  Tensor sum = spaced.rows.narrow(0, 0, outputs) * by_tap[0];
  for (std::int64_t tap = 1; tap < taps; ++tap) sum.addcmul_(spaced.rows.narrow(0, tap, outputs), by_tap[tap]);
  return sum.index_select(0, spaced.windows).to(input.scalar_type());
}

}  // namespace trainyard
