#include "job/row_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "modalities/text/text_samples.h"
#include "scoring/scorer.h"

namespace trainyard {
namespace {

struct RatingCounts {
  std::int64_t good = 0;
  std::int64_t bad = 0;
};

RatingCounts count_ratings(const Dataset& dataset) {
  const auto& samples = dataset.as<TextSamples>();
  RatingCounts counts;
  for (std::int64_t index = 0; index < dataset.size(); ++index) {
    ++(samples.is_good(dataset.stored_index(index)) ? counts.good : counts.bad);
  }
  return counts;
}

void require_references_in(const Dataset& dataset, const std::string& reward) {
  RowTally missing;
  for (std::int64_t index = 0; index < dataset.size(); ++index) {
    if (!dataset.reference_text(index).empty()) continue;
    SampleOrigin origin = dataset.origin(index);
    missing.add({std::move(origin.file), origin.line});
  }
  if (missing.count == 0) return;
  const std::string rows =
      missing.count == dataset.size()
          ? fmt::format("no row of {} has one", missing.first.front().file)
          : fmt::format("{} of {} rows have none ({})", missing.count, dataset.size(), missing.places());
  throw SettingError("objective.rewards",
                     fmt::format("{} compares each answer with a reference, but {}. Put it in the field answer, name "
                                 "your field in data.columns: {{response: FIELD}}, or use a reward that needs none: "
                                 "json, regex:PATTERN or command:PROGRAM.",
                                 reward, rows));
}

/// If no reference would score as its own answer, no completion can.
void require_attainable(const Dataset& dataset, const Scorer& reward) {
  for (std::int64_t index = 0; index < dataset.size(); ++index) {
    const std::string reference = dataset.reference_text(index);
    const ScorerInput perfect{.reference = reference, .prediction = reference};
    if (reward.score({&perfect, 1}).front() > 0) return;
  }
  throw SettingError("objective.rewards",
                     fmt::format("{} would give 0 to every answer, even to the references themselves. Choose a reward "
                                 "that suits them, or name another field in data.columns: {{response: FIELD}}.",
                                 reward.name()));
}

}  // namespace

void check_rating_balance(Job& job) {
  constexpr double kMaxImbalance = 2;
  if (row_kind(job.recipe.task) != RowKind::kRatedReplies) return;
  const auto [good, bad] = count_ratings(job.train);
  const ObjectiveSettings& objective = job.recipe.objective;
  const double good_weight = objective.desirable_weight * static_cast<double>(good);
  const double bad_weight = objective.undesirable_weight * static_cast<double>(bad);
  if (good == 0 || bad == 0 || std::max(good_weight, bad_weight) <= kMaxImbalance * std::min(good_weight, bad_weight)) {
    return;
  }
  const bool needs_good = good_weight < bad_weight;
  job.notices.push_back(
      fmt::format("{} replies are rated good and {} bad, so the {} ones will dominate the loss. To balance them, set "
                  "objective.{}_weight={:.4g}.",
                  good, bad, needs_good ? "bad" : "good", needs_good ? "desirable" : "undesirable",
                  needs_good ? bad_weight / static_cast<double>(good) : good_weight / static_cast<double>(bad)));
}

void require_both_ratings(const Job& job) {
  if (row_kind(job.recipe.task) != RowKind::kRatedReplies) return;
  const auto [good, bad] = count_ratings(job.train);
  if (good > 0 && bad > 0) return;
  throw SettingError("data.train",
                     fmt::format("Every training reply is rated {}, but kto learns from the contrast between good and "
                                 "bad ones. Add replies of the other kind{}.",
                                 good > 0 ? "good" : "bad",
                                 good > 0 ? ", or use task sft with data.columns: {ignore: 'label, kto_tag'}" : ""));
}

void require_references(const Job& job) {
  if (row_kind(job.recipe.task) != RowKind::kPrompts) return;
  for (const std::string& name : job.recipe.objective.rewards) {
    const Scorer reward(name);
    if (!reward.needs_reference()) continue;
    require_references_in(job.train, name);
    if (job.validation) require_references_in(*job.validation, name);
    require_attainable(job.train, reward);
  }
}

}  // namespace trainyard
