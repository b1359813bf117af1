#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recipe/choices.h"
#include "system/hardware.h"
#include "system/rank_device.h"

// From a recipe and the machine to the devices that its ranks get.

namespace trainyard {

/// The numbers of those that `parallel.devices: all` stands for: the usable ones, without any that would hold the
/// others back. It takes such ones too if there would otherwise be fewer than `wanted`.
std::vector<std::int64_t> default_gpus(const Hardware& hardware, std::int64_t wanted = 0);

/// Replaces `auto` in parallel.device and ranks and in train.precision, and in parallel.zero and pipeline unless
/// the planner is to choose those. Returns a notice for each GPU that it leaves out. Throws SettingError for a choice
/// that this hardware cannot honour.
std::vector<std::string> resolve_for_hardware(Recipe& recipe, const Hardware& hardware);

// These take a resolved recipe.

RankDevice device_of_ranks(const Recipe& recipe, const Hardware& hardware);
/// The number of the one with the least memory free.
std::int64_t fullest_gpu(const Recipe& recipe, const Hardware& hardware);

}  // namespace trainyard
