#include "verdict/measures.h"

#include <algorithm>
#include <numeric>

#include "audio/error_rate.h"
#include "metrics/metrics.h"
#include "scoring/matching.h"
#include "verdict/rewards.h"

namespace trainyard {
namespace {

std::optional<Term> per_token(double sum, std::int64_t tokens) {
  return tokens > 0 ? std::optional(Term{sum, static_cast<double>(tokens)}) : std::nullopt;
}

std::optional<Term> term_of(const std::string& name, const std::string& reference, const RowOutput& output) {
  if (name == "rejected_loss") return per_token(output.rejected_loss, output.rejected_tokens);
  if (is_loss(name)) return per_token(output.loss, output.tokens);
  const auto score = output.scores.find(name);
  if (name == "teacher_kl" && score != output.scores.end()) {
    return per_token(score->second * static_cast<double>(output.tokens), output.tokens);
  }
  const std::optional<Term> stored = score == output.scores.end() ? std::nullopt : std::optional(Term{score->second});
  if (name.starts_with("reward") || name == "prefers_chosen") return stored;
  if (!output.prediction) return std::nullopt;
  if (name == "accuracy") return Term{is_exact_match(reference, *output.prediction) ? 1.0 : 0.0};
  if (name == "wer" || name == "cer") {
    ErrorRates rates;
    rates.add(reference, *output.prediction);
    const ErrorCount& count = name == "wer" ? rates.words : rates.characters;
    return Term{static_cast<double>(count.edits), static_cast<double>(count.reference)};
  }
  return stored;
}

/// The margin of rated replies is the good ones' mean reward minus the bad ones'. Each row's term is that plus the
/// row's influence on it, so the terms' mean has the interval of a difference between two samples.
std::vector<Term> rated_margin_terms(const Evaluation& evaluation, bool is_baseline) {
  std::vector<double> rewards;
  rewards.reserve(evaluation.rows.size());
  Term good{0, 0};
  Term bad{0, 0};
  for (const RowResult& row : evaluation.rows) {
    if (is_baseline && !(row.baseline && row.baseline->scores.contains("reward"))) return {};
    const std::optional<Term> reward = term_of("reward", "", is_baseline ? *row.baseline : row.output);
    if (!reward) return {};
    rewards.push_back(reward->sum);
    Term& side = row.output.tokens > 0 ? good : bad;
    side = {side.sum + reward->sum, side.count + 1};
  }
  if (good.count == 0 || bad.count == 0) return {};
  std::vector<Term> terms(rewards.size());
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const double influence = evaluation.rows[i].output.tokens > 0 ? (rewards[i] - rate_of(good)) / good.count
                                                                  : (rate_of(bad) - rewards[i]) / bad.count;
    terms[i].sum = rate_of(good) - rate_of(bad) + (good.count + bad.count) * influence;
  }
  return terms;
}

Measure rated_margin(const Evaluation& evaluation) {
  Measure measure{.name = "reward_margin",
                  .terms = rated_margin_terms(evaluation, false),
                  .baseline = rated_margin_terms(evaluation, true)};
  measure.rows.resize(measure.terms.size());
  std::iota(measure.rows.begin(), measure.rows.end(), 0);
  return measure;
}

/// What reward_accuracy would be if the rewards had nothing to do with the preferences. A tie is never right. Where
/// most replies are good, raising them all would score above a half, so a rated reply's chance is the share of all
/// replies that moved its way.
std::vector<Term> accuracy_by_chance(const Evaluation& evaluation) {
  const std::vector<RowResult>& rows = evaluation.rows;
  const auto share = [&](const auto& holds) {
    return static_cast<double>(std::ranges::count_if(rows, holds)) / static_cast<double>(rows.size());
  };
  const auto reward = [&](const RowResult& row) {
    return term_of(row_reward_name(evaluation.info.shape), "", row.output).value_or(Term()).sum;
  };
  const double up = share([&](const RowResult& row) { return reward(row) > 0; });
  const double down = share([&](const RowResult& row) { return reward(row) < 0; });
  const double tied = share([&](const RowResult& row) { return reward(row) == 0; });
  const double good = share([](const RowResult& row) { return row.output.tokens > 0; });
  std::vector<Term> chance(rows.size(), Term{(1 - tied) / 2});
  if (good == 0 || good == 1) return chance;
  for (std::size_t i = 0; i < rows.size(); ++i) chance[i].sum = rows[i].output.tokens > 0 ? up : down;
  return chance;
}

Bounds bounds_of(const Measure& measure) {
  if (is_loss(measure.name)) return kLossBounds;
  if (measure.name == "reward_margin") return {};
  if (lower_is_better(measure.name)) return {.low = 0};
  // A program's scores have no stated range, so it is taken from them.
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(measure.terms, holds, &Term::sum) &&
           std::ranges::all_of(measure.baseline, holds, &Term::sum);
  };
  if (!all([](double score) { return score >= 0; })) return {};
  return all([](double score) { return score <= 1; }) ? Bounds{0, 1} : Bounds{.low = 0};
}

Measure measure_of(const Evaluation& evaluation, const std::string& name) {
  if (name == "reward_margin" && evaluation.info.shape == RowShape::kRatings) return rated_margin(evaluation);
  Measure measure{.name = name};
  bool compares = evaluation.info.losses_compare || !(is_loss(name) || name == "reward_margin");
  for (std::size_t i = 0; i < evaluation.rows.size(); ++i) {
    const RowResult& row = evaluation.rows[i];
    const std::optional<Term> term = term_of(name, row.reference, row.output);
    if (!term) continue;
    measure.rows.push_back(i);
    measure.terms.push_back(*term);
    const std::optional<Term> other = row.baseline ? term_of(name, row.reference, *row.baseline) : std::nullopt;
    if (other) measure.baseline.push_back(*other);
    compares = compares && other;
  }
  if (!compares) measure.baseline.clear();
  measure.bounds = bounds_of(measure);
  measure.is_right_or_wrong = !lower_is_better(name) && name != "rouge_l" && are_right_or_wrong(measure.terms) &&
                              are_right_or_wrong(measure.baseline);
  return measure;
}

/// Scores this model's predictions, or the baseline's.
void score_side(Evaluation& evaluation, bool is_baseline, const ScorerOptions& options) {
  std::vector<ScorerInput> answers;
  std::vector<RowOutput*> outputs;
  for (RowResult& row : evaluation.rows) {
    if (is_baseline && !row.baseline) continue;
    RowOutput& output = is_baseline ? *row.baseline : row.output;
    if (!output.prediction) continue;
    answers.push_back({row.prompt, row.reference, *output.prediction});
    outputs.push_back(&output);
    if (!evaluation.info.rewards.empty()) output.scores["reward"] = 0;
    for (const std::string& name : built_in_scores(evaluation.info.kind)) {
      output.scores[name] = rate_of(*term_of(name, row.reference, output));
    }
  }
  for (const std::string& name : evaluation.info.scorers) {
    const std::vector<double> scores = Scorer(name).score(answers, options);
    for (std::size_t i = 0; i < scores.size(); ++i) outputs[i]->scores[name] = scores[i];
  }
  for (RowOutput* output : outputs) {
    for (const auto& [name, weight] : evaluation.info.rewards)
      output->scores["reward"] += weight * output->scores[name];
  }
}

std::vector<std::string> score_names(const EvaluationInfo& info) {
  const bool has_preferences = info.shape != RowShape::kReferences;
  std::vector<std::string> names;
  if (has_preferences) names = {"reward_accuracy", "reward_margin", "prefers_chosen"};
  if (!info.teacher.empty()) names = {"teacher_kl"};
  if (!info.rewards.empty()) names = {"reward"};
  std::ranges::copy(info.scorers, std::back_inserter(names));
  std::ranges::copy(built_in_scores(info.kind), std::back_inserter(names));
  names.emplace_back(reference_loss_name(info));
  if (has_preferences) names.emplace_back("rejected_loss");
  return names;
}

}  // namespace

bool lower_is_better(const std::string& name) { return name == "chosen_loss" || metric_direction(name) < 0; }

bool is_loss(const std::string& name) { return name == "loss" || name == "chosen_loss" || name == "rejected_loss"; }

const char* reference_loss_name(const EvaluationInfo& info) {
  return info.shape == RowShape::kReferences ? "loss" : "chosen_loss";
}

std::vector<std::string> built_in_scores(AnswerKind kind) {
  if (kind == AnswerKind::kTranscript) return {"wer", "cer"};
  if (kind == AnswerKind::kClass) return {"accuracy"};
  return {};
}

std::vector<Measure> measures_of(const Evaluation& evaluation) {
  std::vector<Measure> measures;
  for (const std::string& name : score_names(evaluation.info)) {
    if (std::ranges::find(measures, name, &Measure::name) != measures.end()) continue;
    if (Measure measure = measure_of(evaluation, name); !measure.rows.empty()) measures.push_back(std::move(measure));
  }
  if (!baseline_is_start(evaluation)) return measures;
  for (Measure& measure : measures) {
    if (measure.name == "reward_accuracy") measure.chance = accuracy_by_chance(evaluation);
    if (measure.name == "reward_margin") measure.chance.resize(measure.terms.size());
  }
  return measures;
}

double rate_of(const Term& term) { return term.sum / std::max(term.count, 1.0); }

void score_rows(Evaluation& evaluation, const ScorerOptions& options) {
  add_preference_scores(evaluation);
  score_side(evaluation, false, options);
  score_side(evaluation, true, options);
}

}  // namespace trainyard
