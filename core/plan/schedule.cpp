#include "plan/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainyard {

double learning_rate(const Recipe& recipe, std::int64_t updates, std::int64_t total) {
  if (const ScheduleSettings& schedule = recipe.schedule; schedule.type == ScheduleType::kPiecewise) {
    return schedule.values.at(std::ranges::upper_bound(schedule.boundaries, updates) - schedule.boundaries.begin());
  }
  const double peak = recipe.optimizer.lr;
  const std::int64_t warmup = recipe.schedule.warmup_steps;
  if (updates < warmup) return peak * (static_cast<double>(updates) / static_cast<double>(warmup));

  const auto decay_steps = static_cast<double>(std::max<std::int64_t>(1, total - warmup));
  const double progress = std::min(1.0, static_cast<double>(updates - warmup) / decay_steps);
  switch (recipe.schedule.type) {
    case ScheduleType::kLinear:
      return peak * (1 - progress);
    case ScheduleType::kCosine:
      return peak * (0.5 * (1 + std::cos(std::numbers::pi * progress)));
    default:
      break;
  }
  return peak;
}

}  // namespace trainyard
