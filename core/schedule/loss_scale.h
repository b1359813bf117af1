#pragma once

#include <cstdint>

#include "recipe/recipe.h"

namespace trainyard {

/// What an fp16 loss is multiplied by, so that small gradients do not round to zero. It moves as DeepSpeed's does.
struct LossScale {
  double value = 1;
  std::int64_t clean_steps = 0;   ///< In a row, since the last overflow or growth.
  std::int64_t overflows = 0;     ///< Since the last growth, or with consecutive hysteresis in a row.
  std::int64_t futile_steps = 0;  ///< Overflows in a row at a scale that could not be lowered.

  [[nodiscard]] LossScale after_step(bool overflowed, const LossScaleSettings& settings) const;

  /// One batch may overflow by chance, but not so many in a row.
  [[nodiscard]] bool is_hopeless() const { return futile_steps >= kMostFutileSteps; }

  bool operator==(const LossScale&) const = default;

  static constexpr std::int64_t kMostFutileSteps = 8;
};

}  // namespace trainyard
