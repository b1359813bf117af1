#pragma once

#include <cstdint>
#include <optional>

#include "recipe/choices.h"

namespace trainyard {

/// How a run is being launched. The default is `trainyard` on one machine.
struct LaunchOptions {
  int nodes = 1;                      ///< Machines that each run `trainyard` with the same number of ranks.
  std::optional<std::int64_t> ranks;  ///< Under another launcher, such as torchrun: how many ranks it started.
  bool waits_for_gpus = false;        ///< The run is queued, so it is planned for GPUs with no memory in use.
};

/// Sets parallel.ranks if the launch determines it, and tells the planner through LOCAL_WORLD_SIZE how many ranks are
/// on this machine. Throws SettingError if the ranks cannot be divided evenly among the nodes.
void apply_launch_options(Recipe& recipe, const LaunchOptions& launch);

}  // namespace trainyard
