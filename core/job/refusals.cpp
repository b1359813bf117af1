#include "job/refusals.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "job/row_checks.h"
#include "recipe/step_ranges.h"
#include "schedule/learning_rate.h"

namespace trainyard {
namespace {

void require_update(const Job& job) {
  const Recipe& recipe = job.recipe;
  const std::int64_t steps = job.plan.steps;
  const bool is_piecewise = recipe.schedule.type == ScheduleType::kPiecewise;
  // Past the first two updates, a learning rate can leave 0 only at a boundary.
  const std::int64_t enough = std::min(
      steps, 3 + (is_piecewise && !recipe.schedule.boundaries.empty() ? recipe.schedule.boundaries.back() : 0));
  const StepRanges skipped(recipe.data.skip_steps);
  std::int64_t updates = 0;
  for (std::int64_t step = 1; step <= steps && updates < enough; ++step) {
    if (!skipped.contains(step) && learning_rate(recipe, updates++, steps) > 0) return;
  }
  if (updates == 0)
    throw SettingError("data.skip_steps", fmt::format("This skips all {} steps, so nothing would be learned.", steps));
  if (is_piecewise || recipe.optimizer.lr == 0) {
    throw SettingError(is_piecewise ? "schedule.values" : "optimizer.lr",
                       "At a learning rate of 0, nothing would be learned.");
  }
  throw SettingError("schedule.warmup_steps",
                     "The warmup starts at a learning rate of 0, and the run ends there, so nothing would be learned. "
                     "Set this to 0, or train for more steps.");
}

}  // namespace

void require_useful_run(const Job& job) {
  require_references(job);
  if (job.model.is_run_copy) return;
  require_both_ratings(job);
  const auto is_stated = [&](const char* key) {
    return std::ranges::count(job.defaults, key, &ResolvedDefault::key) == 0;
  };
  job.model.modality->check_lost_rows(job.recipe.data, job.train.report(), is_stated);
  require_update(job);
}

}  // namespace trainyard
