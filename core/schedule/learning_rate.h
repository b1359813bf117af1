#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recipe/recipe.h"

namespace trainyard {

/// The rate of the update that follows `updates` earlier ones, in a run of `total`. Equal to transformers' schedules,
/// so the first update of a warm-up has rate 0, or to DeepSpeed's, which stay at their lowest for two.
double learning_rate(const Recipe& recipe, std::int64_t updates, std::int64_t total);

/// Where the schedule does not fit a run of `total` steps.
std::vector<std::string> schedule_notices(const ScheduleSettings& schedule, std::int64_t total);

}  // namespace trainyard
