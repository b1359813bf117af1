#pragma once

#include <cstdint>
#include <functional>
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

  /// The head whose logits are these divided by `temperature`.
  [[nodiscard]] HeadWeights at_temperature(double temperature) const {
    return {weight, lora_b, scale / temperature, softcap / temperature};
  }
};

/// hidden·headᵀ, scaled and capped, in fp32.
Tensor head_logits(const Tensor& hidden, const HeadWeights& head);

/// Takes the gradient of the logits before their scale and cap, accumulates the head's gradient, and returns that of
/// `hidden`. Each row counts `row_weights` times, if that is defined.
Tensor head_backward(const Tensor& logits_gradient, const Tensor& hidden, const HeadWeights& head,
                     const Tensor& row_weights = {});

/// The number of equal chunks of at most `chunk_rows` rows. A tiny last chunk would read the whole head for a few rows.
inline std::int64_t chunk_count(std::int64_t rows, std::int64_t chunk_rows) {
  return (rows + chunk_rows - 1) / chunk_rows;
}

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

/// How much each row's loss counts in the gradient.
struct RowWeights {
  std::function<Tensor(const Tensor& losses)> of;  ///< Returns one fp32 weight per row.
  bool depend_on_losses = true;
};

/// head_cross_entropy() that backpropagates a weighted sum. The logits are computed twice only if the head is trained
/// and the weights depend on the losses.
CrossEntropy weighted_cross_entropy(const Tensor& hidden, const HeadWeights& head, const Tensor& targets,
                                    double gradient_scale, std::int64_t chunk_rows, const RowWeights& weights);

}  // namespace trainyard
