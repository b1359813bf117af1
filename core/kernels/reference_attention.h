#pragma once

#include "kernels/attention.h"

// The reference implementation of attention, using LibTorch's SDPA on any device.

namespace trainyard {

/// Each is [tokens, heads, head_dim].
struct Qkv {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

Qkv split_qkv(const Tensor& qkv, std::int64_t num_kv_heads);

/// The queries belong to the last tokens of the keys' sequence.
Tensor sequence_attention(const Qkv& qkv, std::int64_t window);

Tensor reference_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                           std::int64_t window);

Tensor reference_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index, std::int64_t window);

}  // namespace trainyard
