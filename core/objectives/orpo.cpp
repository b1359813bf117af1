// ORPO (Hong et al., 2024): SFT on the chosen sequence, plus a penalty on the odds of the rejected reply.

#include <ATen/TensorOperators.h>
#include <ATen/ops/softplus.h>

#include <algorithm>
#include <ranges>

#include "objectives/pair_objective.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// For each target: 1 in a reply, and 0 in the prompt.
constexpr const char* kInReplyColumn = "in_reply";

/// log(p / (1 - p)). A reply that is certain in fp32 would otherwise have infinite odds.
Tensor log_odds(const Tensor& log_p) {
  constexpr double kAlmostCertain = -1e-7;
  return log_p - log_p.clamp_max(kAlmostCertain).expm1().neg().log();
}

class Orpo final : public PairObjective {
 public:
  using PairObjective::PairObjective;

  /// As in the authors' code and TRL, the SFT term covers the prompt too.
  void add_columns(std::span<Example> step, std::span<const Example> probes) const override {
    for (Example& pair : step) {
      LabelledTokens& chosen = pair.sequences.front();
      std::vector<double>& in_reply = pair.columns[kInReplyColumn];
      for (const Token label : chosen.labels | std::views::drop(1)) in_reply.push_back(label == kNoLoss ? 0 : 1);
      in_reply.insert(in_reply.end(), count_targets(pair.sequences.back()), 1);
      chosen.labels = chosen.input_ids;
    }
    PairObjective::add_columns(step, probes);
  }

 protected:
  [[nodiscard]] Terms terms(const Tensor& log_probs, const Batch& batch) const override {
    const Tensor& in_reply = batch.columns.at(kInReplyColumn);
    const Tensor means = sum_by_sequence(log_probs * in_reply, batch) / sum_by_sequence(in_reply, batch);
    const Tensor losses = settings().beta * at::softplus(-Sides(log_odds(means)).margin());
    return pair_terms(losses, Sides(settings().beta * means), 1, log_probs, batch);
  }
};

}  // namespace

std::unique_ptr<Objective> make_orpo(const Recipe& recipe) { return std::make_unique<Orpo>(recipe.objective); }

}  // namespace trainyard
