#include "evaluation/task.h"

#include <malloc.h>

#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "job/job_data.h"
#include "launch/ranks/engine_task.h"
#include "run/run_folder.h"
#include "verdict/store.h"

namespace trainyard {
namespace {

void run_ranks(const EngineTask& scratch, const SavedModel& model, EvalTask task, const ProgressSink& progress) {
  const fs::path& folder = scratch.path();
  if (model.checkpoint) task.checkpoint = fs::absolute(model.checkpoint->path);
  Recipe recipe = model.recipe;
  recipe.output = folder;
  model.source.keep(folder / run_files::kModel);
  write_run_recipe(recipe);
  replace_file(folder / task_files::kTask, nlohmann::json(task).dump(), Durability::kCached);
  ::malloc_trim(0);
  scratch.run({"evaluate", folder}, static_cast<int>(*recipe.parallel.ranks), [&] {
    if (!progress) return;
    const fs::path file = folder / task_files::kProgress;
    const Json latest = fs::exists(file) ? read_json(file) : Json::array({"Loading the model", 0, 0});
    progress({latest[0], latest[1], latest[2]});
  });
}

}  // namespace

Dataset load_scored_data(const SavedModel& model, ScoredData data, const ProgressSink& progress) {
  Job job{.recipe = model.recipe, .model = model.source};
  if (data == ScoredData::kFile) {
    Dataset dataset = Dataset::load(job.recipe, Split::kValidation, *job.model.modality, progress);
    const CheckContext context{job.recipe, job.model.name, job.model.spec, job.notices};
    if (job.model.has_tokenizer()) job.model.modality->check_dataset(context, dataset, "data.validation");
    return dataset;
  }
  load_job_data(job, progress);
  if (data == ScoredData::kTraining) return job.train;
  if (!job.validation) throw InputError("The run has no validation rows. Name a data file to score.");
  return *job.validation;
}

Evaluation run_eval_task(const SavedModel& model, const EvalTask& task, const ProgressSink& progress) {
  const EngineTask scratch;
  run_ranks(scratch, model, task, progress);
  return read_evaluation(list_evaluations(scratch.path()).at(0).path);
}

std::vector<double> run_loss_task(const SavedModel& model, const ProgressSink& progress) {
  const EngineTask scratch;
  run_ranks(scratch, model, {.data = ScoredData::kTraining, .measures_start = has_relative_rewards(model.recipe)},
            progress);
  const Json written = read_json(scratch.path() / task_files::kLosses);
  std::vector<double> losses;
  losses.reserve(written.size());
  for (const Json& loss : written) losses.push_back(loss.is_null() ? NAN : loss.get<double>());
  return losses;
}

}  // namespace trainyard
