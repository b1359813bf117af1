#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "base/error.h"
#include "kernels/fallback.h"
#include "kernels/gpu_attention.h"
#include "kernels/gpu_capped_attention.h"
#include "kernels/reference_attention.h"
#include "kernels/self_test.h"

// LibTorch's variable-length kernels read the KV cache in place: they take each sequence's first key and its number of
// keys, so sequences need not be adjacent.

namespace trainyard {
namespace {

/// Stores the new keys and values, and returns the queries.
Tensor store_kv(const Tensor& qkv, const Tensor& cache, const CacheIndex& index) {
  const std::int64_t num_heads = qkv.size(1) - cache.size(0);
  cache.index_copy_(1, index.rows, qkv.slice(1, num_heads).transpose(0, 1));
  return qkv.slice(1, 0, num_heads);
}

std::int64_t most_queries(const CacheIndex& index) {
  return std::ranges::max(index.sequences, {}, &CachedSequence::count).count;
}

std::int64_t most_keys(const CacheIndex& index) {
  return std::ranges::max(index.sequences, {}, &CachedSequence::length).length();
}

Tensor flash_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                       const AttentionOptions& options) {
  const std::int64_t window = options.window;
  const Tensor queries = store_kv(qkv, cache, index);
  const std::vector<Tensor> keys_and_values = cache.transpose(0, 1).chunk(2, 1);
  const std::int64_t count = std::ssize(index.sequences);
  const auto window_side = [&](std::int64_t tokens) { return window > 0 ? std::optional(tokens) : std::nullopt; };
  // Its causal mask aligns the last query with the last key.
  const auto [output, logsumexp, rng_state, unused, debug_mask] = at::_flash_attention_forward(
      queries, keys_and_values[0], keys_and_values[1], index.query_starts.slice(0, 0, count + 1),
      index.key_starts.slice(0, 0, count + 1), most_queries(index), most_keys(index), /*dropout_p=*/0,
      /*is_causal=*/true, /*return_debug_mask=*/false, options.scale, window_side(window - 1), window_side(0),
      /*seqused_k=*/index.key_lengths.slice(0, 0, count));
  return options.sinks.defined() ? apply_sinks({output, logsumexp.t()}, options.sinks) : output;
}

/// This kernel has no GQA. So each KV head of a sequence is passed as a sequence of its own, whose query heads share
/// that one head through a stride of 0.
Tensor memory_efficient_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                                  const AttentionOptions& options) {
  constexpr std::int64_t kCausalFromBottomRight = 2;
  const std::int64_t num_kv_heads = cache.size(0) / 2;
  const Tensor queries = store_kv(qkv, cache, index).unflatten(1, {num_kv_heads, -1}).transpose(0, 1).contiguous();
  const Tensor shared = cache.view({2, 1, -1, 1, cache.size(2)}).expand({-1, -1, -1, queries.size(2), -1});
  const bool has_sinks = options.sinks.defined();
  const auto [output, logsumexp, seed, seed_offset, longest_query, longest_key] = at::_efficient_attention_forward(
      queries.flatten(0, 1).unsqueeze(0), shared[0], shared[1], {}, index.query_starts, index.key_starts,
      most_queries(index), most_keys(index), /*dropout_p=*/0, kCausalFromBottomRight, /*compute_log_sumexp=*/has_sinks,
      options.scale, /*seqlen_k=*/index.key_lengths, options.window > 0 ? std::optional(options.window) : std::nullopt);
  const auto by_token = [&](const Tensor& x) {
    return x.unflatten(0, {num_kv_heads, -1}).transpose(0, 1).flatten(1, 2);
  };
  if (!has_sinks) return by_token(output[0]);
  return apply_sinks({by_token(output[0]), by_token(unpad_logsumexp(logsumexp, index.query_starts, output.size(1)))},
                     options.sinks);
}

Tensor store_and_attend_capped(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                               const AttentionOptions& options) {
  store_kv(qkv, cache, index);
  return capped_cached_attention(qkv, cache, index, options);
}

CachedAttentionFunction run_self_tests(const Tensor& qkv, std::int64_t num_kv_heads,
                                       const AttentionFeatures& features) {
  const auto passes = [&](const char* consequence, const CachedAttentionFunction& attend) {
    return passes_self_test(consequence, [&] { self_test_cached_attention(attend, qkv, num_kv_heads, features); });
  };
  const AttentionKernel best = backend_of(qkv).attention_kernel(qkv.scalar_type() != at::kFloat, qkv.size(2));
  if (features.is_capped && passes("The fused kernels for capped attention are off for generation, which is slower.",
                                   store_and_attend_capped)) {
    return store_and_attend_capped;
  }
  // The reference attention uses LibTorch's SDPA dispatch, so a failing kernel is disabled there too.
  if (!features.is_capped && best == AttentionKernel::kFlash) {
    if (passes("Flash attention is off for generation, which is slower.", flash_attention)) return flash_attention;
    at::globalContext().setSDPUseFlash(false);
  }
  if (!features.is_capped && best <= AttentionKernel::kMemoryEfficient) {
    if (passes("Memory-efficient attention is off for generation, which is slower.", memory_efficient_attention)) {
      return memory_efficient_attention;
    }
    at::globalContext().setSDPUseMemEfficient(false);
  }
  if (passes("The reference attention fails too.", reference_cached_attention)) return reference_cached_attention;
  throw FinalError(std::string("No attention kernel gives the right result on this GPU. ") + kGpuFailureAdvice);
}

const CachedAttentionFunction& choice_for(const Tensor& qkv, std::int64_t num_kv_heads,
                                          const AttentionFeatures& features) {
  // A process has one GPU, and computes on one thread.
  static std::map<std::tuple<at::ScalarType, std::int64_t, std::int64_t, std::int64_t, AttentionFeatures>,
                  CachedAttentionFunction>
      chosen;
  CachedAttentionFunction& attend = chosen[{qkv.scalar_type(), qkv.size(1), num_kv_heads, qkv.size(2), features}];
  if (!attend) attend = run_self_tests(qkv, num_kv_heads, features);
  return attend;
}

}  // namespace

Tensor gpu_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index, AttentionOptions options) {
  // LibTorch's kernels decode faster without a window.
  if (options.window >= most_keys(index)) options.window = 0;
  return choice_for(qkv, cache.size(0) / 2, AttentionFeatures::of(options))(qkv, cache, index, options);
}

void check_gpu_cached_attention(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features) {
  choice_for(qkv, num_kv_heads, features);
}

}  // namespace trainyard
