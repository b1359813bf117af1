#pragma once

#include "kernels/attention.h"
#include "system/cpu_features.h"

namespace trainyard {

/// packed_attention() for CPU tensors of any dtype. Results do not depend on the number of threads.
Tensor cpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples,
                     const AttentionOptions& options, VectorUnit unit);

}  // namespace trainyard
