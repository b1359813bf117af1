#include "evaluation/sample_losses.h"

#include <cmath>

#include "base/error.h"
#include "evaluation/placement.h"
#include "evaluation/task.h"
#include "evaluation/task_choice.h"

namespace trainyard {

std::vector<double> training_losses(const Job& job, const std::string& from, const ProgressSink& progress) {
  if (row_kind(job.recipe.task) == RowKind::kPrompts) return std::vector<double>(job.train.size(), NAN);
  SavedModel model = SavedModel::of_run(job.recipe.output, {.from = from}, progress);
  if (has_relative_rewards(model.recipe)) fetch_starting_weights(model, job.recipe.output, {}, progress);
  if (model.recipe.task == Task::kDistill) use_sft(model.recipe);
  place_model(model, {}, progress);
  std::vector<double> losses = run_loss_task(model, progress);
  if (std::ssize(losses) != job.train.size()) throw InputError("The training data changed while it was being scored.");
  return losses;
}

}  // namespace trainyard
