#pragma once

#include "base/cpu_features.h"
#include "kernels/attention.h"

namespace trainyard {

/// `packed_attention` for the host's tensors of any type, computed in fp32. No result depends on the number of threads.
Tensor attend_in_tiles(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples, std::int64_t window,
                       VectorUnit unit);

}  // namespace trainyard
