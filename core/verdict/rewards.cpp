#include "verdict/rewards.h"

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

/// 1 or 0. A figure that is not finite is neither.
double is_positive(double value) { return std::isfinite(value) ? static_cast<double>(value > 0) : NAN; }

void add_rewards(RowOutput& output, const RowResult& row, const EvaluationInfo& info) {
  const Rewards rewards = rewards_of(output, row.start ? &*row.start : nullptr, info.beta);
  output.scores["reward_accuracy"] = is_positive(rewards.margin());
  if (info.shape == RowShape::kRatings) {
    output.scores["reward"] = rewards.chosen.value_or(0) + rewards.rejected.value_or(0);
    return;
  }
  output.scores["reward_chosen"] = rewards.chosen.value_or(NAN);
  output.scores["reward_rejected"] = rewards.rejected.value_or(NAN);
  output.scores["reward_margin"] = rewards.margin();
}

}  // namespace

Rewards rewards_of(const RowOutput& output, const RowOutput* start, double beta) {
  const auto reward = [&](double RowOutput::* loss, std::int64_t tokens) -> std::optional<double> {
    if (tokens == 0) return std::nullopt;
    return beta * (start != nullptr ? start->*loss - output.*loss : -(output.*loss) / static_cast<double>(tokens));
  };
  return {reward(&RowOutput::loss, output.tokens), reward(&RowOutput::rejected_loss, output.rejected_tokens)};
}

bool baseline_is_start(const Evaluation& evaluation) {
  return std::ranges::all_of(evaluation.rows, [&](const RowResult& row) {
    if (!row.start || !row.baseline) return false;
    return evaluation.info.baseline_is_base ||
           (row.baseline->loss == row.start->loss && row.baseline->rejected_loss == row.start->rejected_loss);
  });
}

void add_preference_scores(Evaluation& evaluation) {
  const EvaluationInfo& info = evaluation.info;
  if (info.shape == RowShape::kReferences) return;
  const bool is_start = baseline_is_start(evaluation);
  const auto add_preference = [&](RowOutput& output) {
    if (info.shape == RowShape::kPairs)
      output.scores["prefers_chosen"] = is_positive(output.rejected_loss - output.loss);
  };
  for (RowResult& row : evaluation.rows) {
    add_rewards(row.output, row, info);
    add_preference(row.output);
    if (!row.baseline) continue;
    // A log-ratio between two tokenizers' probabilities would measure the tokenizers.
    if (!is_start && (!row.start || info.losses_compare)) add_rewards(*row.baseline, row, info);
    add_preference(*row.baseline);
  }
}

const char* row_reward_name(RowShape shape) { return shape == RowShape::kPairs ? "reward_margin" : "reward"; }

}  // namespace trainyard
