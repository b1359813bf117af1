#pragma once

#include <string>
#include <vector>

#include "recipe/choices.h"

// Which metrics matter for which task.

namespace trainyard {

/// The metrics that say how well the task is learned, the most telling first. There are at least two.
std::vector<std::string> leadingMetrics(const Recipe& recipe);

/// GRPO's training loss is about 0 whatever happens, and its validation loss only negates the reward.
constexpr bool hasMeaningfulLoss(Task task) { return task != Task::kGrpo; }

/// Whether the two tasks' losses measure the same thing, so that they may share an axis.
constexpr bool haveSameLoss(Task one, Task other) {
  return one == other || (is_supervised(one) && is_supervised(other));
}

}  // namespace trainyard
