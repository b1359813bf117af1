#include "objectives/pair_objective.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/softplus.h>

namespace trainyard {
namespace {

/// The mean number of targets of the step's chosen sequences.
constexpr const char* kMeanChosenColumn = "mean_chosen_targets";

}  // namespace

void PairObjective::add_columns(std::span<Example> step, std::span<const Example> /*probes*/) const {
  std::int64_t targets = 0;
  for (const Example& pair : step) targets += count_targets(pair.sequences.front());
  const double mean = static_cast<double>(targets) / static_cast<double>(step.size());
  for (Example& pair : step) pair.columns[kMeanChosenColumn] = {mean, mean};
}

Tensor PairObjective::target_counts(const Batch& batch) { return sum_by_sequence(at::ones_like(batch.targets), batch); }

Tensor PairObjective::sigmoid_loss(const Tensor& margins) const {
  return at::softplus(-margins).lerp(at::softplus(margins), settings().label_smoothing);
}

Terms PairObjective::pair_terms(const Tensor& losses, const Sides& rewards, double sft_weight, const Tensor& log_probs,
                                const Batch& batch) {
  const Tensor sft = -Sides(sum_by_sequence(log_probs, batch) / batch.columns.at(kMeanChosenColumn)).chosen;
  return {losses.add(sft, sft_weight),
          {{"reward_accuracy", rewards.chosen.gt(rewards.rejected).to(at::kDouble)},
           {"reward_chosen", rewards.chosen},
           {"reward_margin", rewards.margin()},
           {"reward_rejected", rewards.rejected},
           {"sft_loss", sft}}};
}

}  // namespace trainyard
