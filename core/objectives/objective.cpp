#include "objectives/objective.h"

#include "recipe/recipe.h"

namespace trainyard {
namespace {

class Labels final : public Objective {
 public:
  [[nodiscard]] Terms score(const Head& head, const Tensors& inputs, const Batch& batch,
                            std::optional<double> gradient_scale) const override {
    const CrossEntropy result = head.cross_entropy(inputs, batch, gradient_scale);
    return {sum_by_sequence(result.losses, batch), {{"accuracy", sum_by_sequence(result.correct, batch)}}};
  }
};

}  // namespace

void Objective::add_metrics(MetricsRow& row, const MetricSums& sums, double denominator) const {
  for (const auto& [name, sum] : sums) row.set(name, sum / denominator);
}

std::unique_ptr<Objective> make_objective(const Recipe& recipe) {
  switch (recipe.task) {
      // clang-format off
    case Task::kDpo: return make_dpo(recipe);
    case Task::kOrpo: return make_orpo(recipe);
    case Task::kSimpo: return make_simpo(recipe);
    case Task::kKto: return make_kto(recipe);
    case Task::kDistill: return make_distill(recipe);
    case Task::kGrpo: return make_grpo(recipe);
    default: return std::make_unique<Labels>();
      // clang-format on
  }
}

const Objective& label_objective() {
  static const Labels kLabels;
  return kLabels;
}

Tensor sum_by_sequence(const Tensor& per_target, const Batch& batch) {
  const Tensor values = per_target.to(at::kDouble);
  return values.new_zeros({std::ssize(batch.samples.lengths)}).index_add_(0, batch.loss_samples, values);
}

}  // namespace trainyard
