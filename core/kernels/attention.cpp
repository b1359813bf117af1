#include "kernels/attention.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "kernels/cpu_attention.h"
#include "kernels/gpu_attention.h"
#include "kernels/matmul.h"
#include "kernels/reference_attention.h"

namespace trainyard {
namespace {

/// Counts two matmuls over the query-key pairs that attend, and four more for a backward pass.
double attention_flops(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples, std::int64_t window) {
  std::int64_t pairs = 0;
  for (const std::int64_t length : samples.lengths) {
    const std::int64_t span = window > 0 ? std::min(window, length) : length;
    pairs += window == kBidirectional ? length * length : span * length - span * (span - 1) / 2;
  }
  const std::int64_t query_size = (qkv.size(1) - 2 * num_kv_heads) * qkv.size(2);
  return 2 * static_cast<double>(pairs * query_size) * (qkv.requires_grad() ? 6 : 2);
}

}  // namespace

SampleBounds SampleBounds::of(std::vector<std::int64_t> lengths, at::Device device) {
  std::vector<std::int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return {std::move(lengths), to_device(offsets, device).to(at::kInt)};
}

Tensor packed_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        std::int64_t window) {
  if (window >= std::ranges::max(samples.lengths)) window = 0;
  total_flops() += attention_flops(qkv, num_kv_heads, samples, window);
  if (backend_of(qkv).is_gpu) return gpu_attention(qkv, num_kv_heads, samples, window).flatten(1);
  return cpu_attention(qkv, num_kv_heads, samples, window, widest_vector_unit()).flatten(1);
}

Tensor cached_attention(const Tensor& qkv, std::int64_t num_kv_heads, LayerKvCache& cache, std::int64_t window) {
  if (backend_of(qkv).is_gpu) check_gpu_attention(qkv, num_kv_heads);
  Qkv in = split_qkv(qkv, num_kv_heads);
  if (cache.keys.defined()) {
    in.keys = at::cat({cache.keys, in.keys});
    in.values = at::cat({cache.values, in.values});
  }
  // The next token attends to itself and the last window - 1 cached tokens.
  const std::int64_t first_kept = window > 0 ? std::max<std::int64_t>(0, in.keys.size(0) - (window - 1)) : 0;
  cache = {in.keys.slice(0, first_kept), in.values.slice(0, first_kept)};
  return sequence_attention(in, window).flatten(1);
}

}  // namespace trainyard
