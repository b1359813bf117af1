#pragma once

#include "kernels/attention.h"

namespace trainyard {

/// As packed_attention() with its heads apart, by the fastest of LibTorch's kernels that passes its self-test. The
/// first call for a shape of heads runs that test. Throws FinalError if none passes.
Tensor attend_on_gpu(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window);

/// Only runs the self-tests, for heads like these.
void check_gpu_attention(const Tensor& heads, std::int64_t kv_heads);

}  // namespace trainyard
