#include "ui/models/task_metrics.h"

#include "recipe/recipe.h"
#include "ui/models/history.h"

namespace trainyard {

std::vector<std::string> leadingMetrics(const Recipe& recipe) {
  using namespace metric_names;
  if (is_preference(recipe.task))
    return {"reward_accuracy", "reward_margin", kLoss, "reward_chosen", "reward_rejected"};
  if (recipe.task == Task::kDistill) return {"teacher_kl", kAccuracy, kLoss};
  if (recipe.task != Task::kGrpo) return {kLoss, kAccuracy};
  std::vector<std::string> metrics = {kReward, kTiedGroups, "completion_length"};
  metrics.insert(metrics.end(), recipe.objective.rewards.begin(), recipe.objective.rewards.end());
  return metrics;
}

}  // namespace trainyard
