#include "launch/prepare/launch_options.h"

#include <fmt/format.h>

#include <cstdlib>
#include <numeric>

#include "base/error.h"
#include "plan/device_choice.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// One rank per GPU. On the CPU, the fewest ranks that divide evenly among both the nodes and the pipeline stages.
std::int64_t automatic_ranks(const ParallelSettings& parallel, std::int64_t nodes) {
  if (parallel.device != DeviceType::kCpu) {
    const std::int64_t gpus =
        parallel.devices.empty() ? std::ssize(default_gpus(Hardware::detect())) : std::ssize(parallel.devices);
    if (gpus > 0) return nodes * gpus;
  }
  return std::lcm(nodes, parallel.stages());
}

}  // namespace

void apply_launch_options(Recipe& recipe, const LaunchOptions& launch) {
  std::optional<std::int64_t>& ranks = recipe.parallel.ranks;
  if (launch.ranks) ranks = launch.ranks;
  if (launch.nodes == 1) return;

  if (!ranks) ranks = automatic_ranks(recipe.parallel, launch.nodes);
  if (*ranks % launch.nodes != 0) {
    throw SettingError("parallel.ranks", fmt::format("This counts the ranks of all nodes, and {0} nodes cannot share "
                                                     "{1} equally. Use a multiple of {0}, or auto.",
                                                     launch.nodes, *ranks));
  }
  ::setenv("LOCAL_WORLD_SIZE", std::to_string(*ranks / launch.nodes).c_str(), 1);
}

}  // namespace trainyard
