#include "kernels/attention.h"

#include <algorithm>

#include "kernels/cpu_attention.h"
#include "kernels/cpu_cached_attention.h"
#include "kernels/gpu_attention.h"
#include "kernels/matmul.h"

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

Tensor packed_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        AttentionOptions options) {
  if (options.window >= std::ranges::max(samples.lengths)) options.window = 0;
  total_flops() += attention_flops(qkv, num_kv_heads, samples, options.window);
  if (backend_of(qkv).is_gpu) return gpu_attention(qkv, num_kv_heads, samples, options).flatten(1);
  return cpu_attention(qkv, num_kv_heads, samples, options, widest_vector_unit()).flatten(1);
}

Tensor cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                        const AttentionOptions& options) {
  if (backend_of(qkv).is_gpu) return gpu_cached_attention(qkv, cache, index, options).flatten(1);
  return cpu_cached_attention(qkv, cache, index, options, widest_vector_unit()).flatten(1);
}

}  // namespace trainyard
