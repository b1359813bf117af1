#include "job/refusals.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "recipe/step_ranges.h"
#include "schedule/learning_rate.h"

namespace trainyard {
namespace {

void require_most_rows(const Job& job) {
  const auto is_stated = [&](const char* key) {
    return std::ranges::count(job.defaults, key, &ChosenDefault::key) == 0;
  };
  const RowReport& rows = job.train.report();
  const DataSettings& data = job.recipe.data;
  const std::int64_t wanted = rows.read - rows.held_out.count;
  const auto is_many = [&](std::int64_t count) { return count * 20 > wanted; };
  const auto places = [&](const RowTally& tally) {
    return fmt::format("{} of {} rows ({})", tally.count, wanted, tally.places());
  };

  if (job.recipe.task == Task::kSpeech) {
    if (data.on_bad_row == BadRowPolicy::kError && is_many(rows.label_free.count)) {
      throw SettingError(
          "data.train",
          fmt::format("{} of {} clips would be left out for their length. {}. Change the clips or that limit, or set "
                      "data.on_bad_row=skip to leave them out.",
                      rows.label_free.count, wanted, rows.label_free.first.front().message()));
    }
    if (is_stated("data.max_seconds") || is_stated("data.max_length") || !is_many(rows.dropped.count)) return;
    throw SettingError("data.max_seconds",
                       fmt::format("{} of {} clips are longer than {} s or {} tokens, and would be left out. "
                                   "Split them, or set this: higher to keep them, or to {} to leave them out.",
                                   rows.dropped.count, wanted, data.max_seconds, data.max_length, data.max_seconds));
  }
  const std::int64_t cut = rows.cut.count;
  if (!is_stated("data.max_length") && data.on_long_row == LongRowPolicy::kCut && is_many(cut + rows.dropped.count)) {
    throw SettingError(
        "data.max_length",
        cut > rows.dropped.count
            ? fmt::format("{} are longer than the model's {} tokens, and would lose their end. Shorten them, or set "
                          "data.on_long_row=drop to leave them out, or data.max_length={} to cut them.",
                          places(rows.cut), data.max_length, data.max_length)
            : fmt::format("{} have nothing to learn in their first {} tokens, and would be left out. Raise this, "
                          "shorten them, or set "
                          "data.on_long_row=drop.",
                          places(rows.dropped), data.max_length));
  }
  // Without chats these are empty texts, of which nothing is lost.
  if (rows.chats > 0 && data.on_bad_row == BadRowPolicy::kError && is_many(rows.label_free.count)) {
    throw SettingError(
        "data.train",
        fmt::format("{} have no assistant reply to learn. Correct them, or set data.on_bad_row=skip to leave them out.",
                    places(rows.label_free)));
  }
}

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
    throw SettingError("data.skip_steps", fmt::format("This skips all {} steps, so nothing would be learnt.", steps));
  if (is_piecewise || recipe.optimizer.lr == 0) {
    throw SettingError(is_piecewise ? "schedule.values" : "optimizer.lr",
                       "At a learning rate of 0, nothing would be learnt.");
  }
  throw SettingError("schedule.warmup_steps",
                     "The warm-up begins at a learning rate of 0, and the run ends there, so nothing "
                     "would be learnt. Leave the warm-up out, or train for more steps.");
}

}  // namespace

void require_meaningful(const Job& job) {
  if (job.model.is_kept) return;
  require_most_rows(job);
  require_update(job);
}

}  // namespace trainyard
