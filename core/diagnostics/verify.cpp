#include "diagnostics/verify.h"

#include <malloc.h>

#include <algorithm>

#include "base/disk.h"
#include "base/error.h"
#include "base/files.h"
#include "job/job.h"
#include "launch/ranks/engine_call.h"
#include "launch/ranks/stop_signals.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// Under fp16 the first steps may go to finding a loss scale. These bring 2^32 down to 1.
constexpr std::int64_t kSpareSteps = 40;

/// These follow the run's length and its samples, so they are chosen before it is shortened.
Recipe with_batch_and_rate(Recipe recipe, const ModelSource& model, const ProgressSink& progress) {
  if (recipe.train.batch_size != kAutomatic && recipe.optimizer.lr != kAutomatic) return recipe;
  const Recipe settled = prepare_job(recipe, model, progress).recipe;
  recipe.train.batch_size = settled.train.batch_size;
  recipe.optimizer.lr = settled.optimizer.lr;
  return recipe;
}

/// The recipe's first steps, at its highest rate: a warm-up's would leave the weights as good as unchanged, and then
/// stale ones would pass, and LoRA's A would have no gradient.
Recipe shortened(Recipe recipe, std::int64_t steps) {
  const ScheduleSettings& schedule = recipe.schedule;
  if (schedule.type == ScheduleType::kPiecewise) recipe.optimizer.lr = std::ranges::max(schedule.values);
  recipe.schedule = {.type = ScheduleType::kConstant, .warmup_steps = 0};
  recipe.train.max_steps = steps + (recipe.train.precision == Precision::kFp16 ? kSpareSteps : 0);
  recipe.train.epochs = recipe.train.max_steps;
  recipe.data.validation.clear();
  recipe.data.validation_fraction = 0;
  recipe.train.validate_every = 0;
  recipe.train.early_stopping = {};
  recipe.generate = {};
  recipe.checkpoint.background = false;
  return recipe;
}

/// All that is needed of the jobs, so that their data is freed before the engines read it again.
struct Trial {
  Recipe layout;
  Recipe plain;
  ModelSource model;
  std::int64_t scratch_bytes = 0;
  std::vector<std::string> notices;
};

Trial prepare_trial(const Recipe& recipe, std::int64_t steps, const ProgressSink& progress) {
  const ModelSource model = ModelSource::open(recipe.model, progress);
  Job job = prepare_job(shortened(with_batch_and_rate(recipe, model, progress), steps), model, progress);
  require_fit(job);
  const auto misfit = [&](const Recipe& plain) { return prepare_job(plain, job.model, progress).misfit; };
  const Recipe plain = plain_process(job.recipe, misfit, job.notices);
  fetch_weights(job, progress);
  const std::int64_t step_bytes = 2 * job.plan.trainable_parameters * std::int64_t{sizeof(float)};
  return {job.recipe, plain, std::move(job.model), steps * step_bytes, job.notices};
}

}  // namespace

Recipe plain_process(const Recipe& layout, const std::function<std::optional<std::string>(const Recipe&)>& misfit,
                     std::vector<std::string>& notices) {
  Recipe plain = layout;
  plain.parallel = {.device = layout.parallel.device, .ranks = 1, .zero = 0, .pipeline = 1};
  if (!layout.parallel.devices.empty()) plain.parallel.devices = {layout.parallel.devices.front()};
  plain.train.micro_batch_size.reset();
  plain.train.micro_batch_tokens.reset();
  plain.train.recompute_layers = 0;
  // It never updates, and this one has no state to find room for.
  plain.optimizer = {.type = OptimizerType::kSgd, .lr = layout.optimizer.lr};

  while (true) {
    for (const bool recompute : {false, true}) {
      plain.train.recompute = recompute;
      if (misfit(plain)) continue;
      if (recompute) notices.emplace_back("One plain process fits only if it recomputes, so it does.");
      if (plain.parallel.device != layout.parallel.device) {
        notices.emplace_back(
            "One plain process does not fit on a GPU, so it runs on the CPU, whose kernels round differently.");
      }
      return plain;
    }
    if (plain.parallel.device == DeviceType::kCpu) break;
    plain.parallel.device = DeviceType::kCpu;
    plain.parallel.devices.clear();
  }
  throw InputError(
      "One plain process does not fit this machine's memory, even with recomputation on the CPU, so there is "
      "nothing to compare with. Verify the layout with a smaller model, LoRA or a lower data.max_length.");
}

Verification verify_layout(const Recipe& recipe, std::int64_t steps, const ProgressSink& progress) {
  const Trial trial = prepare_trial(recipe, steps, progress);
  if (const auto lack =
          lack_of_room(temporary_folder(), "Keeping the steps' weights and gradients", trial.scratch_bytes)) {
    throw FileError(temporary_folder(), *lack + " Name another folder in TMPDIR, or use fewer --steps.");
  }
  ::malloc_trim(0);

  const StopSignals& signals = take_over_signals();
  const Errand scratch;
  trial.model.keep(scratch.path() / run_files::kModel);
  const auto run = [&](const std::vector<std::string>& arguments, Recipe settings, const char* task) {
    settings.output = scratch.path();
    write_run_recipe(settings);
    scratch.run(arguments, static_cast<int>(*settings.parallel.ranks), [&] {
      if (signals.any) throw std::runtime_error("Interrupted before anything was verified.");
      if (progress) progress({task});
    });
  };
  run({"verify-record", scratch.path(), std::to_string(steps)}, trial.layout,
      "Taking the steps in the recipe's layout");
  run({"verify-compare", scratch.path()}, trial.plain, "Repeating the steps in one plain process");
  return {trial.layout, verdict_from(read_json(scratch.path() / kVerdictFile)), trial.notices};
}

double default_tolerance(Precision precision) {
  if (precision == Precision::kBf16) return 5e-2;
  return precision == Precision::kFp16 ? 1e-2 : 1e-5;
}

}  // namespace trainyard
