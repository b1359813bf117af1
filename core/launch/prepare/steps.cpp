#include "launch/prepare/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/disk.h"
#include "base/format.h"
#include "data/order.h"
#include "job/refusals.h"
#include "run/journal.h"
#include "run/known_runs.h"

namespace trainyard {
namespace {

/// The size of groups.jsonl if every completion reaches its max length.
double max_group_log_bytes(const Recipe& recipe, std::int64_t steps) {
  constexpr double kBytesPerToken = 10;  // Its id and its text.
  if (recipe.task != Task::kGrpo) return 0;
  return kBytesPerToken * static_cast<double>(recipe.objective.max_new_tokens * recipe.objective.group_size) *
         static_cast<double>(recipe.train.batch_size) * static_cast<double>(steps);
}

}  // namespace

void check_disk(Job& job, std::int64_t steps, std::int64_t bytes_to_be_freed) {
  if (!job.plan.device.backend.holds_values) return;
  const fs::path existing = nearest_existing(job.recipe.output);
  const std::int64_t available = free_bytes(existing) + bytes_to_be_freed;
  const std::int64_t checkpoint_bytes = job.plan.checkpoint_bytes;
  if (available < checkpoint_bytes) {
    throw SettingError(
        "output",
        fmt::format("A checkpoint takes {}, but the disk of {} has {} free. Free some space, or choose another folder.",
                    describe_bytes(checkpoint_bytes), existing.string(), describe_bytes(available)),
        ErrorKind::kDiskFull);
  }
  const CheckpointSettings& settings = job.recipe.checkpoint;
  std::int64_t periodic = settings.every_steps == 0 ? 0 : steps / settings.every_steps;
  if (settings.keep > 0) periodic = std::min(periodic, settings.keep);
  const std::int64_t count = std::min(steps, periodic + (settings.keep_epoch_ends ? job.recipe.train.epochs : 1) + 1);
  if (checkpoint_bytes > 0 && available / checkpoint_bytes < count) {
    job.notices.push_back(fmt::format("The run may keep {} checkpoints of {} each, but its disk has {} free.", count,
                                      describe_bytes(checkpoint_bytes), describe_bytes(available)));
  } else if (const double groups = max_group_log_bytes(job.recipe, steps);
             groups > static_cast<double>(available - count * checkpoint_bytes)) {
    job.notices.push_back(
        fmt::format("The run's completions may fill the {} that its checkpoints leave free on the disk.",
                    describe_bytes(available - count * checkpoint_bytes)));
  }
}

Job prepare_job_for(const LaunchOptions& launch, const Recipe& recipe, ModelSource model, const ProgressSink& progress,
                    std::optional<ModelSource> teacher) {
  const Hardware hardware = Hardware::detect();
  Job job = prepare_job(recipe, std::move(model), progress, launch.waits_for_gpus ? hardware.when_idle() : hardware,
                        std::move(teacher));
  require_useful_run(job);
  // Unless the recipe names its GPUs, the queue chooses among those that are free.
  if (launch.waits_for_gpus) job.recipe.parallel.devices = recipe.parallel.devices;
  return job;
}

RunStatus starting_status(const Job& job, const Position& position) {
  return {.state = RunState::kStarting,
          .activity = "Starting",
          .step = position.step,
          .steps = SampleOrder(job.train.size(), job.recipe).last_step(position),
          .epoch = position.epoch,
          .epochs = job.recipe.train.epochs};
}

InputFingerprints fingerprints_of(const Job& job, const ProgressSink& progress) {
  return {job.train.fingerprint(), frozen_fingerprint(job.recipe, job.model, progress)};
}

DataRecord data_record_of(const Job& job) {
  return {DataStamps::take(job.recipe, text_files_of(job.train, job.recipe.task)),
          job.validation ? job.validation->fingerprint() : ""};
}

void write_launch(const Job& job, const InputFingerprints& inputs, const DataRecord& data, const RunStatus& status) {
  const fs::path& run = job.recipe.output;
  write_input_fingerprints(run, inputs);
  data.write(run);
  replace_file(run / run_files::kChosen, json_document(job.chosen_keys));
  write_status(run, status);
  write_run_recipe(job.recipe);
  remember_run(run);
}

PreparedRun prepared_run(const Job& job, RunLock lock, const RunStatus& status) {
  const Recipe& recipe = job.recipe;
  const PlanSummary plan{job.plan.heaviest_micro_batch, job.train.longest(),
                         (job.plan.all_host_bytes() + job.snapshot_bytes) * *recipe.parallel.ranks,
                         job.plan.recomputed_layers()};
  return {.recipe = recipe, .lock = std::move(lock), .status = status, .notices = job.notices, .plan = plan};
}

}  // namespace trainyard
