#include "schedule/learning_rate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainyard {
namespace {

using enum ScheduleType;

std::int64_t warmup_steps(const ScheduleSettings& schedule, std::int64_t total) {
  if (!schedule.warmup_ratio) return schedule.warmup_steps;
  return static_cast<std::int64_t>(std::ceil(static_cast<double>(total) * *schedule.warmup_ratio));
}

double transformers_lr(const Recipe& recipe, std::int64_t updates, std::int64_t total) {
  const double peak = recipe.optimizer.lr;
  const std::int64_t warmup = warmup_steps(recipe.schedule, total);
  if (updates < warmup) return peak * (static_cast<double>(updates) / static_cast<double>(warmup));

  const auto decay_steps = static_cast<double>(std::max<std::int64_t>(1, total - warmup));
  const double progress = std::min(1.0, static_cast<double>(updates - warmup) / decay_steps);
  if (recipe.schedule.type == kLinear) return peak * (1 - progress);
  if (recipe.schedule.type == kCosine) return peak * (0.5 * (1 + std::cos(std::numbers::pi * progress)));
  return peak;
}

double deepspeed_lr(const Recipe& recipe, std::int64_t updates, std::int64_t total) {
  const ScheduleSettings& schedule = recipe.schedule;
  const double peak = recipe.optimizer.lr;
  // DeepSpeed's step counter starts at -1 and advances after each update.
  if (updates == 0) return schedule.type == kWarmupCosine ? 0 : schedule.warmup_min_lr;
  const auto counter = static_cast<double>(updates - 1);
  const auto warmup = static_cast<double>(std::max<std::int64_t>(2, warmup_steps(schedule, total)));
  const auto end = static_cast<double>(schedule.total_steps.value_or(total));

  double factor = 1;
  if (counter < warmup) {
    factor =
        schedule.warmup_shape == WarmupShape::kLog ? 1 / std::log(warmup) * std::log(counter + 1) : counter / warmup;
  } else if (schedule.type == kWarmupDecay) {
    factor = std::max(0.0, (end - counter) / std::max(1.0, end - warmup));
  } else if (schedule.type == kWarmupCosine) {
    factor = (1 + std::cos(std::numbers::pi * std::min(1.0, (counter - warmup + 1) / std::max(1.0, end - warmup)))) / 2;
  }
  if (schedule.type != kWarmupCosine) return schedule.warmup_min_lr + ((peak - schedule.warmup_min_lr) * factor);
  const double min_ratio = counter < warmup ? schedule.warmup_min_ratio : schedule.final_ratio;
  return peak * (min_ratio + ((1 - min_ratio) * factor));
}

}  // namespace

double learning_rate(const Recipe& recipe, std::int64_t updates, std::int64_t total) {
  const ScheduleSettings& schedule = recipe.schedule;
  switch (schedule.type) {
    case kPiecewise:
      return schedule.values.at(std::ranges::upper_bound(schedule.boundaries, updates) - schedule.boundaries.begin());
    case kWarmup:
    case kWarmupDecay:
    case kWarmupCosine:
      return deepspeed_lr(recipe, updates, total);
    default:
      return transformers_lr(recipe, updates, total);
  }
}

std::vector<std::string> schedule_notices(const ScheduleSettings& schedule, std::int64_t total) {
  std::vector<std::string> notices;
  if (const std::int64_t warmup = warmup_steps(schedule, total); schedule.type != kPiecewise && warmup >= total) {
    notices.push_back(
        fmt::format("The warmup of {} steps outlasts the run of {}, so the learning rate never reaches optimizer.lr.",
                    warmup, total));
  }
  const bool decays = schedule.type == kWarmupDecay || schedule.type == kWarmupCosine;
  if (decays && schedule.total_steps.value_or(total) < total) {
    notices.push_back(fmt::format(
        "The run of {} steps outlasts schedule.total_steps of {}, after which the learning rate stays at its minimum.",
        total, *schedule.total_steps));
  }
  return notices;
}

}  // namespace trainyard
