#include "diagnostics/verify.h"

#include <malloc.h>

#include <algorithm>

#include "base/disk.h"
#include "base/error.h"
#include "base/files.h"
#include "job/job.h"
#include "job/teacher_source.h"
#include "launch/prepare/starting_model.h"
#include "launch/ranks/engine_task.h"
#include "launch/ranks/stop_signals.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// With fp16 the first steps may be skipped while the loss scale settles. This many can bring 2^32 down to 1.
/// GRPO skips a step in which every group is tied.
constexpr std::int64_t kSpareSteps = 40;

/// Resolves an automatic batch size and learning rate. They depend on the run's length and samples, so this comes
/// before shortened().
Recipe with_batch_size_and_lr(Recipe recipe, const ModelSource& model, const ProgressSink& progress) {
  if (recipe.train.batch_size != kAutomatic && recipe.optimizer.lr != kAutomatic) return recipe;
  const Recipe resolved = prepare_job(recipe, model, progress).recipe;
  recipe.train.batch_size = resolved.train.batch_size;
  recipe.optimizer.lr = resolved.optimizer.lr;
  return recipe;
}

/// Cuts the recipe to its first steps, at its peak learning rate. A warmup would leave the weights almost unchanged,
/// so stale weights would pass the check, and LoRA's A would have no gradient.
Recipe shortened(Recipe recipe, std::int64_t steps) {
  const ScheduleSettings& schedule = recipe.schedule;
  if (schedule.type == ScheduleType::kPiecewise) recipe.optimizer.lr = std::ranges::max(schedule.values);
  recipe.schedule = {.type = ScheduleType::kConstant, .warmup_steps = 0};
  recipe.train.max_steps =
      steps + (recipe.train.precision == Precision::kFp16 || recipe.task == Task::kGrpo ? kSpareSteps : 0);
  recipe.train.epochs = recipe.train.max_steps;
  recipe.data.validation.clear();
  recipe.data.validation_fraction = 0;
  recipe.train.validate_every = 0;
  recipe.train.early_stopping = {};
  recipe.eval = {.timeout = recipe.eval.timeout, .verdict = false};
  recipe.generate = {};
  recipe.checkpoint.background = false;
  return recipe;
}

/// What is kept from the two jobs, so that their data can be freed before the engines read it again.
struct VerifySetup {
  Recipe layout;
  Recipe reference;
  std::vector<std::string> notices;
};

void require_scratch_space(const Job& job, std::int64_t steps) {
  const std::int64_t bytes = steps * 2 * job.plan.trainable_parameters * std::int64_t{sizeof(float)};
  if (const auto problem = disk_space_problem(temporary_folder(), "Keeping the steps' weights and gradients", bytes)) {
    throw FileError(temporary_folder(), *problem + " Set TMPDIR to another folder, or use fewer --steps.");
  }
}

/// `scratch` creates the temporary folder on its first call.
VerifySetup prepare_setup(Recipe recipe, std::int64_t steps, const std::function<fs::path()>& scratch,
                          const ProgressSink& progress) {
  const StartingModel start(recipe, progress);
  const ModelSource& model = start.source();
  // On the CPU `precision: auto` is checked in fp32, whose tolerance can reveal a far smaller fault.
  Hardware hardware = Hardware::detect();
  hardware.cpu_has_bf16 = false;
  Job job = prepare_job(shortened(with_batch_size_and_lr(recipe, model, progress), steps), model, progress, hardware);
  require_fit(job);
  const auto memory_error = [&](const Recipe& reference) {
    return prepare_job(reference, job.model, progress).memory_error;
  };
  Recipe reference = reference_recipe(job.recipe, memory_error, job.notices);
  if (start.has_parent()) start.export_parent(job.model, scratch(), progress);
  fetch_weights(job, progress);
  // The weights may have shown that LoRA needs more targets.
  reference.model = job.recipe.model;
  require_scratch_space(job, steps);
  job.model.keep(scratch() / run_files::kModel);
  keep_teacher(job, scratch() / run_files::kTeacher);
  if (recipe.task == Task::kGrpo) {
    job.notices.emplace_back(
        "The single-process reference repeats the layout's completions and rewards, so sampling is not compared. Steps "
        "whose groups all tie have no gradient, and are left out.");
  }
  return {job.recipe, reference, job.notices};
}

}  // namespace

Recipe reference_recipe(const Recipe& layout,
                        const std::function<std::optional<std::string>(const Recipe&)>& memory_error,
                        std::vector<std::string>& notices) {
  Recipe reference = layout;
  reference.parallel = {.device = layout.parallel.device, .ranks = 1, .zero = 0, .pipeline = 1};
  if (!layout.parallel.devices.empty()) reference.parallel.devices = {layout.parallel.devices.front()};
  reference.train.micro_batch_size.reset();
  reference.train.micro_batch_tokens.reset();
  reference.train.recompute_layers = 0;
  // The reference never updates its weights, and SGD needs no memory for optimizer state.
  reference.optimizer = {.type = OptimizerType::kSgd, .lr = layout.optimizer.lr};

  while (true) {
    for (const bool recompute : {false, true}) {
      reference.train.recompute = recompute;
      if (memory_error(reference)) continue;
      if (recompute)
        notices.emplace_back(
            "The single-process reference recomputes activations, since it would not fit in memory otherwise.");
      if (reference.parallel.device != layout.parallel.device) {
        notices.emplace_back(
            "The single-process reference does not fit on a GPU, so it runs on the CPU, whose kernels round "
            "differently.");
      }
      return reference;
    }
    if (reference.parallel.device == DeviceType::kCpu) break;
    reference.parallel.device = DeviceType::kCpu;
    reference.parallel.devices.clear();
  }
  throw InputError(
      "The single-process reference does not fit this machine's memory, even with recomputation on the CPU, so there "
      "is nothing to compare with. Verify the layout with a smaller model, LoRA or a lower data.max_length.");
}

Verification verify_layout(const Recipe& recipe, std::int64_t steps, const ProgressSink& progress) {
  std::optional<EngineTask> task;
  const StopSignals* signals = nullptr;
  const auto folder = [&] {
    // From here on a signal must let the folder be removed.
    if (!task) signals = &install_stop_handlers();
    return (task ? *task : task.emplace()).path();
  };
  const ProgressSink report = [&](const Progress& done) {
    if (signals != nullptr && signals->any) throw std::runtime_error("Interrupted before anything was verified.");
    if (progress) progress(done);
  };
  const VerifySetup setup = prepare_setup(recipe, steps, folder, report);
  ::malloc_trim(0);

  const EngineTask& scratch = task.value();
  const auto run = [&](const std::vector<std::string>& arguments, Recipe settings, const char* activity) {
    settings.output = scratch.path();
    write_run_recipe(settings);
    scratch.run(arguments, static_cast<int>(*settings.parallel.ranks), [&] { report({activity}); });
  };
  run({"verify-record", scratch.path(), std::to_string(steps)}, setup.layout,
      "Running the steps in the recipe's layout");
  run({"verify-compare", scratch.path()}, setup.reference, "Repeating the steps in the single-process reference");
  return {setup.layout, verify_result_from(read_json(scratch.path() / kVerifyResultFile)), setup.notices};
}

double default_tolerance(Precision precision) {
  if (precision == Precision::kBf16) return 5e-2;
  return precision == Precision::kFp16 ? 1e-2 : 1e-5;
}

}  // namespace trainyard
