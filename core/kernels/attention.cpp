#include "kernels/attention.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "kernels/cpu_attention.h"
#include "kernels/gpu_attention.h"
#include "kernels/matmul.h"
#include "kernels/reference_attention.h"

namespace trainyard {
namespace {

/// Two products over the pairs of tokens that meet, and four more in a backward pass.
double operations_of(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  std::int64_t pairs = 0;
  for (const std::int64_t length : samples.lengths) {
    const std::int64_t reach = window > 0 ? std::min(window, length) : length;
    pairs += window == kBothWays ? length * length : reach * length - reach * (reach - 1) / 2;
  }
  const std::int64_t query_width = (heads.size(1) - 2 * kv_heads) * heads.size(2);
  return 2 * static_cast<double>(pairs * query_width) * (heads.requires_grad() ? 6 : 2);
}

}  // namespace

SampleBounds SampleBounds::of(std::vector<std::int64_t> lengths, at::Device device) {
  std::vector<std::int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return {std::move(lengths), to_device(offsets, device).to(at::kInt)};
}

Tensor packed_attention(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window) {
  if (window >= std::ranges::max(samples.lengths)) window = 0;
  operation_count() += operations_of(heads, kv_heads, samples, window);
  if (backend_of(heads).is_gpu) return attend_on_gpu(heads, kv_heads, samples, window).flatten(1);
  return attend_in_tiles(heads, kv_heads, samples, window, widest_vector_unit()).flatten(1);
}

Tensor cached_attention(const Tensor& heads, std::int64_t kv_heads, KeyValues& past, std::int64_t window) {
  if (backend_of(heads).is_gpu) check_gpu_attention(heads, kv_heads);
  Projections in = split_heads(heads, kv_heads);
  if (past.keys.defined()) {
    in.keys = at::cat({past.keys, in.keys});
    in.values = at::cat({past.values, in.values});
  }
  // The next token sees itself and the rest of the window.
  const std::int64_t first_kept = window > 0 ? std::max<std::int64_t>(0, in.keys.size(0) - (window - 1)) : 0;
  past = {in.keys.slice(0, first_kept), in.values.slice(0, first_kept)};
  return attend_one_sequence(in, window).flatten(1);
}

}  // namespace trainyard
