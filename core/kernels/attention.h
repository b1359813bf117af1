#pragma once

#include <cstdint>

#include "device/device.h"
#include "kernels/kv_cache.h"
#include "kernels/sample_bounds.h"

// Attention over packed samples or a KV cache, with GQA and sliding windows. `qkv` is [tokens, num_heads +
// 2·num_kv_heads, head_dim]: queries, then keys, then values. The result is [tokens, num_heads · head_dim]. A token
// attends to the last `window` tokens, including itself, or with 0 to all earlier tokens.

namespace trainyard {

/// The `window` of an encoder, whose attention is not causal.
constexpr std::int64_t kBidirectional = -1;

/// Each token attends only within its own sample. No mask over the whole sequence is built.
Tensor packed_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        std::int64_t window = 0);

/// Attention for generation. Stores the new tokens' keys and values in `cache`, which is one layer of a KvCache. Each
/// token then attends within its own sequence.
Tensor cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index, std::int64_t window = 0);

}  // namespace trainyard
