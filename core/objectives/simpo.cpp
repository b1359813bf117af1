// SimPO (Meng et al., 2024): the reward is a reply's mean log-probability, so there is no reference model.

#include <ATen/TensorOperators.h>

#include "objectives/pair_objective.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

class Simpo final : public PairObjective {
 public:
  using PairObjective::PairObjective;

 protected:
  [[nodiscard]] Terms terms(const Tensor& log_probs, const Batch& batch) const override {
    const Sides rewards(settings().beta * sum_by_sequence(log_probs, batch) / target_counts(batch));
    return pair_terms(sigmoid_loss(rewards.margin() - settings().gamma), rewards, settings().sft_weight, log_probs,
                      batch);
  }
};

}  // namespace

std::unique_ptr<Objective> make_simpo(const Recipe& recipe) { return std::make_unique<Simpo>(recipe.objective); }

}  // namespace trainyard
