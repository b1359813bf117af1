#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recipe/recipe.h"

// Learning-rate schedules. The training loop calls learning_rate() once per step, and passes the result to
// Optimizer::step() (optim/optimizer.h), which applies it.

namespace trainyard {

/// Returns the learning rate after `updates` optimizer steps, in a run of `total` steps. It matches transformers'
/// schedulers, whose first warmup step has a learning rate of 0, or DeepSpeed's, which stay at the minimum for two
/// steps.
double learning_rate(const Recipe& recipe, std::int64_t updates, std::int64_t total);

/// Returns warnings about a schedule that does not fit a run of `total` steps.
std::vector<std::string> schedule_notices(const ScheduleSettings& schedule, std::int64_t total);

}  // namespace trainyard
