// GRPO (Shao et al., 2024) with DAPO's mean over all of the step's completion tokens. Each step samples from the
// weights that it updates, so the probability ratio is 1 and is never clipped.

#include <ATen/TensorOperators.h>

#include "objectives/log_prob_objective.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

class Grpo final : public LogProbObjective {
 public:
  using LogProbObjective::LogProbObjective;

  [[nodiscard]] bool needs_reference() const override { return settings().beta > 0; }

 protected:
  [[nodiscard]] bool has_constant_slopes() const override { return !needs_reference(); }
  [[nodiscard]] double temperature() const override { return settings().temperature; }

  [[nodiscard]] Terms terms(const Tensor& log_probs, const Batch& batch) const override {
    const Tensor ratios = (log_probs - log_probs.detach()).exp();
    const Tensor losses = -sum_by_sequence(ratios, batch) * batch.columns.at(kAdvantageColumn);
    if (!needs_reference()) return {losses};
    // The ratio makes the gradient of this estimate that of the KL itself.
    const Tensor gaps = batch.columns.at(kTokenReferenceColumn) - log_probs;
    const Tensor kl = sum_by_sequence((gaps.expm1() - gaps) * ratios, batch);
    return {losses + settings().beta * kl, {{"kl", kl}}};
  }
};

}  // namespace

std::unique_ptr<Objective> make_grpo(const Recipe& recipe) { return std::make_unique<Grpo>(recipe.objective); }

}  // namespace trainyard
