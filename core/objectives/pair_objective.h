#pragma once

#include "objectives/log_prob_objective.h"

namespace trainyard {

/// One value per pair for each of its two replies.
struct Sides {
  Tensor chosen;
  Tensor rejected;

  /// Takes one value per sequence.
  explicit Sides(const Tensor& by_sequence)
      : chosen(by_sequence.slice(0, 0, std::nullopt, 2)), rejected(by_sequence.slice(0, 1, std::nullopt, 2)) {}

  [[nodiscard]] Tensor margin() const { return chosen.sub(rejected); }
};

/// What the objectives on a chosen and a rejected reply have in common. The loss is a mean over pairs.
class PairObjective : public LogProbObjective {
 public:
  using LogProbObjective::LogProbObjective;

  [[nodiscard]] bool averages_tokens() const final { return false; }
  void add_columns(std::span<Example> step, std::span<const Example> probes) const override;

 protected:
  /// Each sequence's number of targets.
  static Tensor target_counts(const Batch& batch);
  /// -log sigmoid(margins), with objective.label_smoothing.
  [[nodiscard]] Tensor sigmoid_loss(const Tensor& margins) const;
  /// Adds the metrics, and `sft_weight` times the SFT loss, which is a mean over all of the step's chosen targets.
  static Terms pair_terms(const Tensor& losses, const Sides& rewards, double sft_weight, const Tensor& log_probs,
                          const Batch& batch);
};

}  // namespace trainyard
