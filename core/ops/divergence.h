#pragma once

#include <cstdint>
#include <optional>

#include "ops/cross_entropy.h"

// The LM heads of a student and a teacher, fused with the divergence between their predictions.

namespace trainyard {

/// One model's side of the divergence.
struct HeadInput {
  Tensor hidden;
  HeadWeights head;
};

struct Divergence {
  Tensor losses;           ///< fp32, one per row.
  Tensor forward_kl;       ///< KL(teacher || student), one per row.
  Tensor correct;          ///< Whether the student's argmax is the row's target.
  Tensor hidden_gradient;  ///< The student's. Defined only with a gradient scale.
};

/// With teacher P and student Q, `beta` 0 gives KL(P || Q), 1 gives KL(Q || P), and a value between gives
/// beta·KL(P || M) + (1 - beta)·KL(Q || M), where M = beta·P + (1 - beta)·Q. Columns that only one head has are
/// padding, and are left out. Otherwise it works like head_cross_entropy().
Divergence head_divergence(const HeadInput& student, const HeadInput& teacher, const Tensor& targets, double beta,
                           std::optional<double> gradient_scale, std::int64_t chunk_rows);

}  // namespace trainyard
