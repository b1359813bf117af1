#pragma once

#include <cstdint>
#include <optional>

#include "ops/weight.h"

namespace trainyard {

/// [classes, width], in one part or in two side by side. The second is LoRA's B, and meets the last columns of
/// `hidden`.
struct HeadMatrix {
  const Weight& weight;
  const Weight* low_rank = nullptr;
};

/// hidden·headᵀ in fp32.
Tensor head_logits(const Tensor& hidden, const HeadMatrix& head);

struct CrossEntropy {
  Tensor losses;           ///< fp32, one a row.
  Tensor hits;             ///< Whether each row's largest logit is its target's.
  Tensor hidden_gradient;  ///< Where a gradient was asked for.
};

/// The loss of the logits hidden·headᵀ against `targets`, `chunk_rows` rows at a time, so that the full logits never
/// exist. With `gradient_scale` it also takes the gradient of that times the summed loss, adding the head's to its own.
CrossEntropy head_cross_entropy(const Tensor& hidden, const HeadMatrix& head, const Tensor& targets,
                                std::optional<double> gradient_scale, std::int64_t chunk_rows);

}  // namespace trainyard
