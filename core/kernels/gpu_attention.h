#pragma once

#include "kernels/attention.h"
#include "kernels/self_test.h"

namespace trainyard {

/// packed_attention() on a GPU, returning [tokens, num_heads, head_dim]. It uses the fastest LibTorch kernel that
/// passes its self-test, which runs on the first call for each head configuration. Throws FinalError if none passes.
Tensor gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                     const AttentionOptions& options);

/// The same for cached_attention(). Only the last fallback launches kernels for each sequence.
Tensor gpu_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index, AttentionOptions options);

// These run only the self-tests, for the dtype and head configuration of `qkv`.
void check_gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features);
void check_gpu_cached_attention(const Tensor& qkv, std::int64_t num_kv_heads, const AttentionFeatures& features);

}  // namespace trainyard
