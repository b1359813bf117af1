#pragma once

#include <optional>

#include "verdict/evaluation.h"

// The rewards of chosen and rejected replies, as core/objectives defines them.

namespace trainyard {

/// A rated reply has only one of the two.
struct Rewards {
  std::optional<double> chosen;
  std::optional<double> rejected;

  /// Positive if the row is judged rightly: the chosen reply leads, a good one has gained, or a bad one has lost.
  [[nodiscard]] double margin() const { return chosen.value_or(0) - rejected.value_or(0); }
};

/// A reply's reward is `beta` times its log-ratio to `start`, or if that is null, times its mean log-probability.
Rewards rewards_of(const RowOutput& output, const RowOutput* start, double beta);

/// Whether the baseline is the starting weights that the rewards are relative to. Its own rewards are then all 0, so it
/// gets none, and the model is judged against chance.
bool baseline_is_start(const Evaluation& evaluation);

/// Adds the scores that follow from the losses on chosen and rejected replies, the baseline's too.
void add_preference_scores(Evaluation& evaluation);

/// The score that says most about one row of preferences: a pair's reward_margin, or a rated reply's reward.
const char* row_reward_name(RowShape shape);

}  // namespace trainyard
