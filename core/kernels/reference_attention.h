#pragma once

#include "kernels/attention.h"
#include "kernels/blockwise_attention.h"

// The reference implementation of attention, on any device. It uses LibTorch's SDPA, or for a cap or sinks, which that
// lacks, blockwise attention.

namespace trainyard {

Tensor reference_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                           const AttentionOptions& options);

/// One sequence's queries, and the keys and values in the cache that they attend to.
Qkv cached_qkv(const Tensor& queries, const Tensor& cache, const CachedSequence& sequence, std::int64_t window);

Tensor reference_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                                  const AttentionOptions& options);

}  // namespace trainyard
