#pragma once

#include "job/job.h"

// A full fine-tune's checkpoints do not depend on its base model, but a comparison with that model does.

namespace trainyard {

/// Records in the job's run folder which weights it starts from.
void record_run_base(const Job& job);

/// Throws SettingError if the model's weights are not those that the run recorded. A run without a record passes.
void require_run_base(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress);

/// Whether the objective compares the model with its starting weights.
inline bool needs_reference_model(const Recipe& recipe) {
  return recipe.task == Task::kDpo || recipe.task == Task::kKto ||
         (recipe.task == Task::kGrpo && recipe.objective.beta > 0);
}

/// Throws SettingError if the objective reads the starting weights as its reference model, and they are gone or are
/// not those that `run` recorded.
void require_reference_model(const Job& job, const std::filesystem::path& run, const ProgressSink& progress);

}  // namespace trainyard
