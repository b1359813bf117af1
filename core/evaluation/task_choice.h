#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evaluation/task.h"

// Decides by which task's measures a model is judged. It is its run's task wherever that is possible.

namespace trainyard {

/// Makes the recipe read and score its rows as sft does.
void use_sft(Recipe& recipe);

/// Calls use_sft() if a preference run is given a file of plain replies or documents as its data.validation.
void fit_task_to_file(Recipe& recipe);

/// Returns the teacher of the model's `run`, and names it in the task. If it cannot be opened, the model is scored as
/// for sft, with a notice. Returns nothing unless the task is distill.
std::optional<ModelSource> find_teacher(SavedModel& model, const std::filesystem::path& run, EvalTask& task,
                                        const ProgressSink& progress);

/// Returns the task of another model on the same rows. One that cannot be compared with the `teacher` is scored as for
/// sft, with a notice.
EvalTask task_for_other(SavedModel& other, EvalTask task, const std::optional<ModelSource>& teacher);

}  // namespace trainyard
