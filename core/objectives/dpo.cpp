// Direct preference optimization (Rafailov et al., 2023), and IPO (Azar et al., 2023).

#include <ATen/TensorOperators.h>

#include "objectives/pair_objective.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

class Dpo final : public PairObjective {
 public:
  using PairObjective::PairObjective;

  [[nodiscard]] bool needs_reference() const override { return true; }

 protected:
  [[nodiscard]] Terms terms(const Tensor& log_probs, const Batch& batch) const override {
    const double beta = settings().beta;
    const Tensor log_ratios = sum_by_sequence(log_probs, batch) - batch.columns.at(kReferenceColumn);
    const Sides rewards(beta * log_ratios);
    const Tensor losses = settings().loss == PreferenceLoss::kIpo
                              ? (Sides(log_ratios / target_counts(batch)).margin() - 1 / (2 * beta)).square()
                              : sigmoid_loss(rewards.margin());
    return pair_terms(losses, rewards, settings().sft_weight, log_probs, batch);
  }
};

}  // namespace

std::unique_ptr<Objective> make_dpo(const Recipe& recipe) { return std::make_unique<Dpo>(recipe.objective); }

}  // namespace trainyard
