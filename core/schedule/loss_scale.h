#pragma once

#include <cstdint>

#include "recipe/recipe.h"

namespace trainyard {

/// The fp16 loss scale, which keeps small gradients from underflowing. It follows DeepSpeed's dynamic loss scaler.
struct LossScale {
  double value = 1;
  std::int64_t clean_steps = 0;       ///< Consecutive steps since the last overflow or increase.
  std::int64_t overflows = 0;         ///< Since the last increase; with consecutive hysteresis, consecutive ones only.
  std::int64_t overflows_at_min = 0;  ///< Consecutive overflows at a scale that could not be lowered.

  [[nodiscard]] LossScale after_step(bool overflowed, const LossScaleSettings& settings) const;

  /// One batch may overflow by chance, but this many in a row means that the run cannot train in fp16.
  [[nodiscard]] bool cannot_recover() const { return overflows_at_min >= kMaxOverflowsAtMin; }

  bool operator==(const LossScale&) const = default;

  static constexpr std::int64_t kMaxOverflowsAtMin = 8;
};

}  // namespace trainyard
