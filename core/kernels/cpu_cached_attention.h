#pragma once

#include "kernels/attention.h"
#include "system/cpu_features.h"

namespace trainyard {

/// cached_attention() for CPU tensors of any dtype. Returns [tokens, heads, head_dim].
Tensor cpu_cached_attention(const Tensor& qkv, const Tensor& cache, const CacheIndex& index,
                            const AttentionOptions& options, VectorUnit unit);

}  // namespace trainyard
