#pragma once

#include <cstdint>

namespace trainyard {

/// Where a run stands between two steps. With the recipe and the data it fixes every later step.
struct Position {
  std::int64_t step = 0;          ///< Steps done.
  std::int64_t updates = 0;       ///< Of those, the ones that changed the weights. The schedule and Adam count these.
  std::int64_t epoch = 1;         ///< The epoch of the last step, even if that step ended it.
  std::int64_t samples_used = 0;  ///< In that epoch.

  bool operator==(const Position&) const = default;
};

}  // namespace trainyard
