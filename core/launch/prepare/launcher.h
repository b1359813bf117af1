#pragma once

#include <cstdint>
#include <optional>

#include "recipe/choices.h"

namespace trainyard {

/// How a run is being launched. The default is `trainyard` on one machine.
struct Spread {
  int nodes = 1;                      ///< Machines that each run `trainyard`, with equally many ranks.
  std::optional<std::int64_t> ranks;  ///< Under another launcher: how many it started.
  bool waits_for_gpus = false;        ///< It is queued, so what holds their memory now will have ended.
};

/// Settles parallel.ranks where the launch does, and tells the planner through LOCAL_WORLD_SIZE how many of them are on
/// this machine. Throws SettingError if they cannot be shared out.
void apply_spread(Recipe& recipe, const Spread& spread);

}  // namespace trainyard
