#include "audit/audit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "audit/hardness.h"
#include "audit/history.h"
#include "audit/repeats.h"
#include "base/files.h"
#include "evaluation/run_job.h"
#include "evaluation/sample_losses.h"
#include "run/checkpoints/checkpoints.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

struct Rows {
  std::vector<std::int64_t> samples;  ///< The first of each row.
  std::vector<RowKeys> keys;
};

void report(const ProgressSink& progress, const Progress& step) {
  if (progress) progress(step);
}

Rows rows_of(const Job& job, const Dataset& dataset, const ProgressSink& progress) {
  constexpr std::int64_t kRowsPerReport = 1024;
  Rows rows{dataset.row_starts()};
  rows.keys.reserve(rows.samples.size());
  for (const std::int64_t sample : rows.samples) {
    if (std::ssize(rows.keys) % kRowsPerReport == 0) report(progress, {"Comparing rows", sample, dataset.size()});
    rows.keys.push_back(job.model.modality->row_keys(dataset, sample));
  }
  return rows;
}

std::vector<SampleLoss> logged_losses(Audit& audit, const ProgressSink& progress) {
  report(progress, {"Reading the run's losses"});
  LossHistory history = read_loss_history(audit.job.recipe, audit.job.train, audit.origins);
  if (history.stale_steps > 0) {
    audit.gaps.push_back(fmt::format(
        "The data has changed since {} of the run's {} steps, so the ranking does not use the losses of those steps.",
        history.stale_steps, history.steps));
  }
  return std::move(history.visits);
}

std::vector<SampleLoss> model_losses(Audit& audit, const AuditOptions& options, const ProgressSink& progress) {
  const Job& job = audit.job;
  if (!options.uses_model) return {};
  if (options.from.empty() && is_live(read_status(job.recipe.output).state)) {
    // A second copy of the model could take the memory that the run needs.
    audit.gaps.emplace_back("The run is still live, so the ranking uses only the losses logged so far.");
    return {};
  }
  if (options.from.empty() && list_checkpoints(job.recipe.output).empty()) {
    audit.gaps.emplace_back("The run has no checkpoint, so the ranking uses only its logged losses.");
    return {};
  }
  const std::vector<double> sums = training_losses(job, options.from, progress);
  std::vector<SampleLoss> losses;
  for (std::int64_t sample = 0; sample < job.train.size(); ++sample) {
    // A preference's loss does not grow with its length.
    const std::int64_t tokens = is_preference(job.recipe.task) ? 1 : job.train.supervised_tokens(sample);
    if (std::isfinite(sums.at(sample))) losses.push_back({sample, tokens, sums[sample]});
  }
  return losses;
}

/// A row that makes several samples is as hard as the hardest of them.
std::vector<std::optional<double>> row_scores(const Rows& rows, const std::vector<std::optional<double>>& of_samples) {
  std::vector<std::optional<double>> scores(rows.samples.size());
  for (std::size_t row = 0; row < scores.size(); ++row) {
    const auto end = row + 1 < scores.size() ? of_samples.begin() + rows.samples[row + 1] : of_samples.end();
    scores[row] = *std::max_element(of_samples.begin() + rows.samples[row], end);
  }
  return scores;
}

std::vector<std::optional<double>> score_rows(Audit& audit, const Rows& rows, const AuditOptions& options,
                                              const ProgressSink& progress) {
  const std::vector<SampleLoss> visits = logged_losses(audit, progress);
  const std::vector<SampleLoss> last = model_losses(audit, options, progress);
  report(progress, {"Ranking rows"});
  const double floor = is_preference(audit.job.recipe.task) ? kPreferenceLossFloor : kTokenLossFloor;
  std::vector<std::optional<double>> scores = row_scores(rows, hardness(audit.job.train.size(), visits, last, floor));
  if (const auto unranked = std::ranges::count_if(scores, [](const auto& score) { return !score; }); unranked > 0) {
    audit.gaps.push_back(fmt::format("{} of the {} rows have no loss yet, and are not ranked.{}", unranked, audit.rows,
                                     options.uses_model ? "" : " The model's pass would score them."));
  }
  return scores;
}

void sort_worst_first(std::vector<Flag>& flags) {
  std::ranges::stable_sort(flags, std::greater(),
                           [](const Flag& flag) { return std::pair(flag.is_suspect, flag.score); });
}

std::vector<Flag> rank_by_loss(const Rows& rows, const std::vector<std::optional<double>>& scores) {
  const double threshold = suspect_threshold(scores);
  std::vector<Flag> flags;
  for (std::size_t row = 0; row < scores.size(); ++row) {
    if (scores[row])
      flags.push_back({FindingKind::kHighLoss, *scores[row] > threshold, scores[row], rows.samples[row]});
  }
  sort_worst_first(flags);
  return flags;
}

/// The findings that do not come from losses, with the kinds that do most harm first.
std::vector<Flag> find_flaws(const Rows& train, const Rows& validation,
                             const std::vector<std::optional<double>>& scores) {
  std::vector<Flag> flaws;
  const auto add = [&](FindingKind kind, const std::vector<RowPair>& pairs, const Rows* others) {
    std::vector<Flag> flags;
    flags.reserve(pairs.size());
    for (const auto& [row, related, is_suspect] : pairs) {
      flags.push_back({kind, is_suspect, scores[row], train.samples[row]});
      if (others != nullptr) flags.back().related = others->samples[related];
    }
    if (kind == FindingKind::kConflict) sort_worst_first(flags);
    flaws.insert(flaws.end(), flags.begin(), flags.end());
  };
  std::vector<RowPair> truncated;
  for (std::int64_t row = 0; row < std::ssize(train.keys); ++row) {
    if (train.keys[row].is_truncated) truncated.push_back({row});
  }
  const Repeats repeats = find_repeats(train.keys, validation.keys);
  add(FindingKind::kConflict, repeats.conflicts, &train);
  add(FindingKind::kLeak, repeats.leaks, &validation);
  add(FindingKind::kTruncated, truncated, nullptr);
  add(FindingKind::kDuplicate, repeats.duplicates, &train);
  return flaws;
}

}  // namespace

Audit audit_run(const fs::path& run, const AuditOptions& options, const ProgressSink& progress) {
  Audit audit{.job = open_run_data(run, progress)};
  const Job& job = audit.job;
  const Rows train = rows_of(job, job.train, progress);
  const Rows validation = job.validation ? rows_of(job, *job.validation, progress) : Rows();
  audit.rows = std::ssize(train.samples);
  for (std::int64_t sample = 0; sample < job.train.size(); ++sample) {
    const SampleOrigin origin = job.train.origin(sample);
    audit.origins.add(origin.file, origin.line);
  }

  // A prompt has no loss of its own.
  const std::vector<std::optional<double>> scores = row_kind(job.recipe.task) == RowKind::kPrompts
                                                        ? std::vector<std::optional<double>>(train.samples.size())
                                                        : score_rows(audit, train, options, progress);
  audit.flags = rank_by_loss(train, scores);
  const std::int64_t ranked = std::ssize(audit.flags);

  // The hardest tenth leads, so that a thousand harmless duplicates cannot bury the wrong labels.
  const std::int64_t leading = std::max((ranked + 9) / 10, std::ranges::count(audit.flags, true, &Flag::is_suspect));
  const std::vector<Flag> flaws = find_flaws(train, validation, scores);
  audit.flags.insert(audit.flags.begin() + leading, flaws.begin(), flaws.end());
  return audit;
}

}  // namespace trainyard
