#pragma once

#include <cstdint>

#include <cmath>
#include <optional>
#include "device/device.h"
#include "kernels/kv_cache.h"
#include "kernels/sample_bounds.h"

// Attention over packed samples or a KV cache, with GQA and sliding windows. `qkv` is [tokens, num_heads +
// 2·num_kv_heads, head_dim]: queries, then keys, then values. The result is [tokens, num_heads · head_dim].

namespace trainyard {

/// The `window` of an encoder, whose attention is not causal.
constexpr std::int64_t kBidirectional = -1;

struct AttentionOptions {
  std::int64_t window = 0;  ///< A token attends to this many tokens, including itself, or with 0 to all earlier tokens.
  std::optional<double> scale;  ///< Of the scores, and positive. The default is 1 / sqrt(head_dim).
  double softcap = 0;           ///< A cap of c makes the scaled scores c·tanh(scores / c). 0 for none.
  /// One more score for each query head, which joins the softmax's denominator and has no value. It is fp32, and may
  /// require a gradient. Undefined for none.
  Tensor sinks;

  [[nodiscard]] float scale_for(std::int64_t head_dim) const {
    return scale ? static_cast<float>(*scale) : 1 / std::sqrt(static_cast<float>(head_dim));
  }
};

/// Each token attends only within its own sample. No mask over the whole sequence is built.
Tensor packed_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        AttentionOptions options = {});

/// Attention for generation. Stores the new tokens' keys and values in `cache`, which is one layer of a KvCache. Each
/// token then attends within its own sequence.
Tensor cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                        const AttentionOptions& options = {});

}  // namespace trainyard
