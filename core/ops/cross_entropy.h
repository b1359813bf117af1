#pragma once

#include <cstdint>
#include <optional>

#include "ops/weight.h"

// The LM head fused with its cross-entropy loss.

namespace trainyard {

/// The head's [vocab_size, hidden_size] weight, and LoRA's B if the head has an adapter. B multiplies extra columns at
/// the end of `hidden`.
struct HeadWeights {
  const Weight& weight;
  const Weight* lora_b = nullptr;
  double scale = 1;    ///< Of the logits.
  double softcap = 0;  ///< A cap of c makes the scaled logits c·tanh(logits / c). 0 for none.
};

/// hidden·headᵀ, scaled and capped, in fp32.
Tensor head_logits(const Tensor& hidden, const HeadWeights& head);

struct CrossEntropy {
  Tensor losses;           ///< fp32, one per row.
  Tensor correct;          ///< Whether each row's argmax is its target.
  Tensor hidden_gradient;  ///< Defined only with a gradient scale.
};

/// Computes the loss of those logits against `targets`, `chunk_rows` rows at a time, so that the full logits
/// never exist. With `gradient_scale` it also backpropagates the scaled sum of the losses, accumulating into the head's
/// gradient.
CrossEntropy head_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                std::optional<double> gradient_scale, std::int64_t chunk_rows);

}  // namespace trainyard
