#include "verdict/summary.h"

#include <algorithm>
#include <cmath>

#include "scoring/labels.h"
#include "scoring/matching.h"
#include "verdict/measures.h"

namespace trainyard {
namespace {

constexpr std::size_t kMaxClasses = 100;
constexpr std::size_t kMaxForgettingRows = 100;

Change change_of(const ScoreSummary& score) {
  if (!std::isfinite(score.value.value) && std::isfinite(score.baseline->value)) return Change::kWorse;
  const bool has_risen = score.difference->low > 0;
  const bool has_fallen = score.difference->high < 0;
  if (score.rows < kMinRowsToTell || (!has_risen && !has_fallen)) return Change::kWithinNoise;
  return has_fallen == lower_is_better(score.name) ? Change::kBetter : Change::kWorse;
}

ScoreSummary summarize_score(const Measure& measure) {
  ScoreSummary score{
      .name = measure.name, .value = estimate_ratio(measure.terms, measure.bounds), .rows = std::ssize(measure.terms)};
  if (!measure.chance.empty()) {
    double chance = 0;
    for (const Term& term : measure.chance) chance += term.sum;
    chance /= static_cast<double>(measure.chance.size());
    const Estimate& own = score.value;
    score.baseline = Estimate{chance, chance, chance};
    score.difference = Estimate{own.value - chance, own.low - chance, own.high - chance, own.is_rough};
    score.is_against_chance = true;
  } else if (!measure.baseline.empty()) {
    score.baseline = estimate_ratio(measure.baseline, measure.bounds);
    score.difference = estimate_difference(measure.terms, measure.baseline, measure.bounds);
  } else {
    return score;
  }
  score.change = change_of(score);
  return score;
}

/// Its change is that of the loss.
ScoreSummary summarize_perplexity(const Measure& losses, ScoreSummary score) {
  score.name = "perplexity";
  score.value = perplexity_of(score.value);
  if (!score.baseline) return score;
  score.baseline = perplexity_of(*score.baseline);
  score.difference = estimate_perplexity_difference(losses.terms, losses.baseline);
  return score;
}

/// A reward with a negative weight is a penalty, of which less is better.
void reverse_if_penalty(ScoreSummary& score, const EvaluationInfo& info) {
  const auto reward = std::ranges::find(info.rewards, score.name, &WeightedScorer::name);
  if (reward == info.rewards.end() || reward->weight >= 0 || score.change == Change::kWithinNoise) return;
  score.change = score.change == Change::kBetter ? Change::kWorse : Change::kBetter;
}

std::optional<ScoreSummary> summarize_unseen(const Measure& all, const std::vector<RowResult>& rows) {
  Measure unseen{.name = all.name, .bounds = all.bounds};
  for (std::size_t i = 0; i < all.rows.size(); ++i) {
    if (rows[all.rows[i]].is_trained_on) continue;
    unseen.terms.push_back(all.terms[i]);
    if (!all.baseline.empty()) unseen.baseline.push_back(all.baseline[i]);
    if (!all.chance.empty()) unseen.chance.push_back(all.chance[i]);
  }
  if (unseen.terms.empty() || unseen.terms.size() == all.terms.size()) return std::nullopt;
  return summarize_score(unseen);
}

Outcome outcome_of(const Measure& measure, std::size_t i) {
  using enum Outcome;
  const double value = rate_of(measure.terms[i]);
  if (measure.baseline.empty()) return !measure.is_right_or_wrong ? kNone : value == 1 ? kRight : kWrong;
  const double before = rate_of(measure.baseline[i]);
  if (measure.is_right_or_wrong) {
    if (value == before) return value == 1 ? kStillRight : kStillWrong;
    return value == 1 ? kFixed : kBroken;
  }
  if (!std::isfinite(before)) return kNone;
  if (!std::isfinite(value)) return kWorsened;
  // These differ by rounding between layouts.
  const bool is_rounded = measure.name == "loss" || measure.name == "teacher_kl";
  if (std::abs(value - before) <= (is_rounded ? 1e-4 : 0)) return kUnchanged;
  return (value < before) == lower_is_better(measure.name) ? kImproved : kWorsened;
}

std::optional<Confusion> confusion_of(const Evaluation& evaluation) {
  // These tasks teach a model to say exactly a reference only if that is what they score.
  const EvaluationInfo& info = evaluation.info;
  const bool learns_references = info.shape == RowShape::kReferences && info.rewards.empty();
  if (!learns_references && std::ranges::count(info.scorers, "exact") == 0) return std::nullopt;
  std::vector<std::string_view> references;
  std::vector<std::string_view> predictions;
  for (const RowResult& row : evaluation.rows) {
    if (!row.output.prediction) continue;
    references.push_back(trimmed(row.reference));
    predictions.push_back(trimmed(*row.output.prediction));
  }
  const AnswerKind kind = info.kind;
  if (kind != AnswerKind::kClass && (kind != AnswerKind::kText || !are_few_labels(references))) return std::nullopt;
  const std::vector<std::string> labels = distinct_labels(references);
  if (labels.size() < (kind == AnswerKind::kClass ? 1U : 2U) || labels.size() > kMaxClasses) return std::nullopt;

  const auto index_of = [&](std::string_view text) {
    const auto found = std::ranges::lower_bound(labels, text, std::less());
    return found != labels.end() && *found == text ? found - labels.begin() : std::ssize(labels);
  };
  Confusion confusion;
  confusion.counts.assign(labels.size(), std::vector<std::int64_t>(labels.size() + 1));
  for (std::size_t i = 0; i < references.size(); ++i) {
    ++confusion.counts[index_of(references[i])][index_of(predictions[i])];
  }
  for (std::size_t i = 0; i < labels.size(); ++i) {
    ClassSummary& entry = confusion.classes.emplace_back(ClassSummary{.label = labels[i]});
    std::int64_t predicted = 0;
    for (const std::int64_t count : confusion.counts[i]) entry.support += count;
    for (const auto& counts : confusion.counts) predicted += counts[i];
    entry.recall = estimate_proportion(confusion.counts[i][i], entry.support);
    if (predicted > 0) entry.precision = estimate_proportion(confusion.counts[i][i], predicted);
  }
  return confusion;
}

std::optional<ForgettingSummary> forgetting_of(const Evaluation& evaluation) {
  ForgettingSummary forgetting;
  std::vector<Term> divergences;
  Measure losses{.name = "loss", .bounds = kLossBounds};
  for (const ForgettingRow& row : evaluation.forgetting) {
    if (row.tokens <= 0) continue;
    const auto tokens = static_cast<double>(row.tokens);
    // Rounding can make the KL of two equal models slightly negative.
    divergences.push_back({row.kl < 0 ? 0 : row.kl, tokens});
    losses.terms.push_back({row.loss, tokens});
    losses.baseline.push_back({row.base_loss, tokens});
    forgetting.rows.push_back(row);
  }
  if (divergences.empty()) return std::nullopt;
  forgetting.kl = estimate_ratio(divergences, {.low = 0});
  forgetting.loss = summarize_score(losses);
  forgetting.prompts = std::ssize(divergences);
  std::ranges::stable_sort(forgetting.rows, std::greater(), [](const ForgettingRow& row) {
    return std::isnan(row.kl) ? HUGE_VAL : row.kl / static_cast<double>(row.tokens);
  });
  forgetting.rows.resize(std::min(forgetting.rows.size(), kMaxForgettingRows));
  return forgetting;
}

std::vector<Outcome> outcomes_of(const std::vector<Measure>& measures, std::size_t rows) {
  std::vector<Outcome> outcomes(rows, Outcome::kNone);
  if (measures.empty()) return outcomes;
  const Measure& main = measures.front();
  for (std::size_t i = 0; i < main.rows.size(); ++i) outcomes[main.rows[i]] = outcome_of(main, i);
  return outcomes;
}

}  // namespace

Summary summarize(const Evaluation& evaluation) {
  Summary summary{.info = evaluation.info, .rows = std::ssize(evaluation.rows)};
  const std::vector<Measure> measures = measures_of(evaluation);
  for (const Measure& measure : measures) {
    reverse_if_penalty(summary.scores.emplace_back(summarize_score(measure)), evaluation.info);
    if (measure.name == "loss" && evaluation.info.kind != AnswerKind::kClass) {
      summary.scores.push_back(summarize_perplexity(measure, summary.scores.back()));
    }
  }
  if (!measures.empty()) summary.unseen = summarize_unseen(measures.front(), evaluation.rows);
  for (const RowResult& row : evaluation.rows) {
    summary.trained_on += row.is_trained_on ? 1 : 0;
    summary.cut += row.output.is_cut ? 1 : 0;
    summary.baseline_cut += row.baseline && row.baseline->is_cut ? 1 : 0;
  }
  for (const Outcome outcome : outcomes_of(measures, evaluation.rows.size())) {
    if (outcome != Outcome::kNone) ++summary.outcomes[outcome];
  }
  summary.confusion = confusion_of(evaluation);
  summary.forgetting = forgetting_of(evaluation);
  return summary;
}

const ScoreSummary* find_score(const Summary& summary, const std::string& name) {
  const auto found = std::ranges::find(summary.scores, name, &ScoreSummary::name);
  return found == summary.scores.end() ? nullptr : &*found;
}

bool has_collapsed(const Summary& summary) {
  // In nats per token. Sound preference training costs a few tenths, and this makes each token 4.5 times less likely.
  constexpr double kCollapse = 1.5;
  const auto has_soared = [](const ScoreSummary* loss) {
    return loss != nullptr && loss->change == Change::kWorse && !(loss->difference->value < kCollapse);
  };
  if (summary.info.shape == RowShape::kReferences) return false;
  return has_soared(find_score(summary, "chosen_loss")) ||
         (summary.forgetting && has_soared(&summary.forgetting->loss));
}

std::vector<Outcome> row_outcomes(const Evaluation& evaluation) {
  return outcomes_of(measures_of(evaluation), evaluation.rows.size());
}

}  // namespace trainyard
