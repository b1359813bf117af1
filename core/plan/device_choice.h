#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recipe/choices.h"
#include "system/hardware.h"
#include "system/rank_device.h"

// Chooses the devices for a recipe's ranks, and resolves the `auto` settings that depend on the hardware.

namespace trainyard {

/// Returns the GPUs that `parallel.devices: all` means: the usable ones, except any that would slow the others down.
/// Slow GPUs are included if there would otherwise be fewer than `wanted`.
std::vector<std::int64_t> default_gpus(const Hardware& hardware, std::int64_t wanted = 0);

/// Resolves `auto` in parallel.device, parallel.ranks and train.precision, and in parallel.zero and parallel.pipeline
/// unless the planner will search for them. Returns a notice for each GPU that is left out. Throws SettingError for a
/// setting that this hardware does not support.
std::vector<std::string> resolve_for_hardware(Recipe& recipe, const Hardware& hardware);

// These take a resolved recipe.

/// Returns the memory and speeds that the planner may assume for every rank.
RankDevice rank_device_for(const Recipe& recipe, const Hardware& hardware);
/// Returns the number of that GPU, among those that the recipe uses.
std::int64_t gpu_with_least_free_memory(const Recipe& recipe, const Hardware& hardware);

}  // namespace trainyard
