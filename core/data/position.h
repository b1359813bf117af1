#pragma once

#include <cstdint>

namespace trainyard {

/// A run's progress between two steps. Together with the recipe and the data, it determines every later step.
struct Position {
  std::int64_t step = 0;          ///< Steps done.
  std::int64_t updates = 0;       ///< Steps that updated the weights. The LR schedule and Adam count these.
  std::int64_t epoch = 1;         ///< The epoch of the last step, even if that step ended it.
  std::int64_t samples_used = 0;  ///< Samples consumed in that epoch.

  bool operator==(const Position&) const = default;
};

}  // namespace trainyard
