#pragma once

#include "kernels/delta_rule.h"
#include "kernels/sample_bounds.h"
#include "ops/weight.h"

// The convolution, gated delta rule and gated norm of kernels/delta_rule.h, as one operator. It maps [tokens, q, k, v,
// z, b and a] to [tokens, value_size].

namespace trainyard {

/// The weights must outlive the backward pass.
struct DeltaRule {
  DeltaRuleShape shape;
  double norm_eps = 0;
  const Weight* conv = nullptr;
  const Weight* dt_bias = nullptr;
  const Weight* a_log = nullptr;
  const Weight* norm = nullptr;
};

/// Each sample starts from a zero state. The backward pass recomputes nearly everything from the input.
Tensor packed_delta_rule(const Tensor& projected, const DeltaRule& layer, const SampleBounds& samples);

/// For generation: continues the sequences of the cache's current pass, and updates their states in layer `id`.
Tensor cached_delta_rule(const Tensor& projected, const DeltaRule& layer, const KvCache& cache, std::size_t id);

}  // namespace trainyard
