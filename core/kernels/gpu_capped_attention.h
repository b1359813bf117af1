#pragma once

#include "kernels/attention.h"

// Attention with a cap on the scores, from cuBLAS and fused kernels. Both return [tokens, num_heads, head_dim].

namespace trainyard {

Tensor capped_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                        const AttentionOptions& options);

/// The new keys and values must be in the cache already. One kernel decodes all sequences.
Tensor capped_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                               const AttentionOptions& options);

}  // namespace trainyard
