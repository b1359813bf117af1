#include "launch/prepare/launch.h"

#include <algorithm>

#include "job/teacher_source.h"
#include "launch/prepare/automatic_values.h"
#include "launch/prepare/new_folder.h"
#include "launch/prepare/starting_model.h"
#include "launch/prepare/steps.h"
#include "launch/ranks/ranks.h"

namespace trainyard {

PreparedRun prepare_new_run(Recipe recipe, const LaunchOptions& launch, const ProgressSink& progress) {
  require_free_output(recipe.output);
  apply_launch_options(recipe, launch);
  const Recipe requested = recipe;
  const StartingModel start(recipe, progress);
  Job job = prepare_job_for(launch, recipe, start.source(), progress);
  require_fit(job);
  std::optional<NewFolder> folder;
  if (start.has_parent()) start.export_parent(job.model, folder.emplace(recipe.output).path(), progress);
  check_disk(job, job.plan.steps);
  std::ranges::move(fetch_weights(job, progress), std::back_inserter(job.notices));
  engine_program();
  const InputFingerprints inputs = fingerprints_of(job, {});
  const DataRecord data = data_record_of(job);
  const RunStatus status = starting_status(job, {});
  if (!folder) folder.emplace(recipe.output);
  keep_starting_model(job);
  keep_teacher(job, recipe.output / run_files::kTeacher);
  write_automatic_values(requested, job.recipe);
  write_launch(job, inputs, data, status);
  return prepared_run(job, folder->finish(), status);
}

}  // namespace trainyard
