#include "evaluation/task_choice.h"

#include "base/error.h"
#include "job/teacher_source.h"
#include "modalities/text/find_row_kind.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

std::optional<RowKind> kind_of_file(const Recipe& recipe) try {
  return find_row_kind(recipe, "data.validation");
} catch (const InputError&) {
  return std::nullopt;  // Loading the file reports it.
}

}  // namespace

void use_sft(Recipe& recipe) {
  recipe.task = Task::kSft;
  for (const char* role : {"chosen", "rejected", "label"}) recipe.data.columns.erase(role);
}

void fit_task_to_file(Recipe& recipe) {
  if (!is_preference(recipe.task)) return;
  const std::optional<RowKind> kind = kind_of_file(recipe);
  if (kind == RowKind::kReplies || kind == RowKind::kDocuments) use_sft(recipe);
}

std::optional<ModelSource> find_teacher(SavedModel& model, const std::filesystem::path& run, EvalTask& task,
                                        const ProgressSink& progress) {
  if (model.recipe.task != Task::kDistill) return std::nullopt;
  const std::filesystem::path folder = std::filesystem::absolute(run / run_files::kTeacher);
  std::string problem = "No copy of a teacher's files is kept with this model.";
  try {
    if (std::optional<ModelSource> teacher = open_kept_teacher(model.recipe, folder, progress)) {
      task.teacher = folder;
      return teacher;
    }
  } catch (const InputError& error) {
    problem = error.what();
  }
  model.notices.push_back("The KL to the teacher is not measured. " + problem);
  use_sft(model.recipe);
  return std::nullopt;
}

EvalTask task_for_other(SavedModel& other, EvalTask task, const std::optional<ModelSource>& teacher) {
  // Both models' rewards are relative to the first one's starting weights.
  task.measures_start = false;
  if (!teacher) return task;
  try {
    require_same_tokenizer(other.source, *teacher);
  } catch (const InputError&) {
    other.notices.emplace_back("It does not have the teacher's tokenizer, so it has no KL to the teacher.");
    use_sft(other.recipe);
    task.teacher.clear();
  }
  return task;
}

}  // namespace trainyard
