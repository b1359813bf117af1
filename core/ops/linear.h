#pragma once

#include <cstdint>
#include <vector>

#include "ops/elementwise.h"
#include "ops/weight.h"

// Linear layers, with LoRA, DoRA and NF4 weights, and embedding lookup.

namespace trainyard {

/// Adds scale·B·A·dropout(x) to the outputs starting at `first_output`.
struct LoraAdapter {
  const Weight* a = nullptr;  ///< [rank, inputs]
  const Weight* b = nullptr;  ///< [outputs, rank]
  std::int64_t first_output = 0;
  double scale = 1;
  Dropout dropout;
  const Weight* magnitude = nullptr;  ///< [outputs], for DoRA. A layer's adapters all have one, or none does.
  Tensor* cached_norms = nullptr;     ///< Keeps DoRA's norms between calls, while the weights cannot change.
};

/// The weights must outlive the backward pass.
struct Linear {
  const Weight* weight = nullptr;  ///< [outputs, inputs...], or the reverse if `transposed`.
  const Weight* bias = nullptr;
  bool transposed = false;
  std::vector<LoraAdapter> adapters;
};

/// [tokens, inputs] to [tokens, outputs].
Tensor linear(const Recomputable& input, const Linear& layer);
inline Tensor linear(const Tensor& input, const Linear& layer) { return linear(Recomputable{input}, layer); }

/// Returns the rows of `table` at `ids`.
Tensor embed(const Tensor& ids, const Weight& table);

}  // namespace trainyard
