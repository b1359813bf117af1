#pragma once

#include "kernels/attention.h"

// Attention through LibTorch's own operator, on any device: the twin of the kernels for packed samples.

namespace trainyard {

/// Each is [tokens, heads, head width].
struct Projections {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

Projections split_heads(const Tensor& heads, std::int64_t kv_heads);

/// The queries are those of the last tokens that have keys.
Tensor attend_one_sequence(const Projections& given, std::int64_t window);

Tensor attend_sample_by_sample(const Tensor& heads, std::int64_t kv_heads, const SampleBounds& samples,
                               std::int64_t window);

}  // namespace trainyard
