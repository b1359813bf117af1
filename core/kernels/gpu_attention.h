#pragma once

#include "kernels/attention.h"

namespace trainyard {

/// packed_attention() on a GPU, returning [tokens, num_heads, head_dim]. It uses the fastest LibTorch kernel that
/// passes its self-test, which runs on the first call for each head configuration. Throws FinalError if none passes.
Tensor gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads, const SampleBounds& samples, std::int64_t window);

/// Runs only the self-tests, for the dtype and head configuration of `qkv`.
void check_gpu_attention(const Tensor& qkv, std::int64_t num_kv_heads);

}  // namespace trainyard
