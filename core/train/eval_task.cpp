#include "train/eval_task.h"

#include <numeric>

#include "base/files.h"
#include "base/stopwatch.h"
#include "device/memory.h"
#include "evaluation/inputs/run_needs.h"
#include "evaluation/task.h"
#include "plan/device_choice.h"
#include "plan/evaluation_plan.h"
#include "run/checkpoints/manifest.h"
#include "run/run_folder.h"
#include "system/telemetry.h"
#include "train/comparison.h"
#include "train/start_checks.h"
#include "verdict/store.h"

namespace trainyard {
namespace {

/// The command that started the ranks has verified the checkpoint, and holds its lock.
std::optional<Checkpoint> checkpoint_at(const std::string& folder) {
  return folder.empty() ? std::nullopt : std::optional(read_manifest(folder));
}

Plan plan_for(const SavedModel& model, const GenerationLoad& load) {
  RankDevice device = rank_device_for(model.recipe, Hardware::detect());
  // A run may be training beside this.
  if (const std::int64_t available = available_memory_bytes(); !device.backend.is_gpu && available > 0) {
    device.bytes = std::min(device.bytes, available / *model.recipe.parallel.ranks);
  }
  return make_evaluation_plan(model.recipe, model.source.spec, load, device);
}

ProgressSink progress_writer(const fs::path& folder, const Mesh& mesh) {
  constexpr double kInterval = 0.1;
  return [folder, &mesh, written = Clock::time_point()](const Progress& progress) mutable {
    if (mesh.rank() != 0 || seconds_since(written) < kInterval) return;
    replace_file(folder / task_files::kProgress, json_line({progress.task, progress.done, progress.total}),
                 Durability::kCached);
    written = Clock::now();
  };
}

}  // namespace

void run_eval_rank(const fs::path& folder, const Rendezvous& rendezvous, Mesh& mesh) {
  const EvalTask task = nlohmann::json::parse(read_file(folder / task_files::kTask));
  SavedModel model{.recipe = read_run_recipe(folder), .checkpoint = checkpoint_at(task.checkpoint)};
  const Recipe& recipe = model.recipe;
  model.source = ModelSource::open_run_copy(recipe.model, folder / run_files::kModel);
  model.source.use_system(recipe);
  model.keep_experts_packed();
  const Dataset dataset = load_scored_data(model, task.data, {});
  std::vector<GeneralPrompt> general_prompts;
  if (task.measures_forgetting) general_prompts = load_general_prompts(recipe, model.source);

  Plan plan =
      plan_for(model, with_evaluation({}, recipe, &dataset, is_generated(task.kind) ? task.limit : 0, general_prompts));
  agree_on_plan(plan, rendezvous.control());
  mesh = connect_ranks(rendezvous, recipe.parallel, plan);
  const std::vector<std::string> notices = check_kernels(plan, mesh);
  Executor executor(plan, mesh);
  const WeightSource weights(recipe, model.source, model.checkpoint);
  const ProgressSink progress = progress_writer(folder, mesh);

  if (task.data == ScoredData::kTraining) {
    executor.chunks().load(std::cref(weights));
    std::vector<std::int64_t> all(dataset.size());
    std::iota(all.begin(), all.end(), 0);
    BadSamples samples(recipe, dataset, Split::kTrain, mesh);
    const Json losses = Predictor(executor, recipe, model.source, progress).losses(samples, all);
    if (mesh.rank() == 0) replace_file(folder / task_files::kLosses, json_line(losses), Durability::kCached);
  } else {
    executor.chunks().load(std::cref(weights),
                           [&](TensorId tensor) { return !model.source.spec.tensors[tensor].trained; });
    std::optional<WeightSource> baseline;
    if (task.compares) baseline.emplace(recipe, model.source, checkpoint_at(task.baseline_checkpoint));
    const EvalRows rows = read_eval_rows(recipe, *model.source.modality, dataset, task.kind, task.limit);
    Evaluation evaluation = measure(
        executor, {recipe, model.source, weights, baseline ? &*baseline : nullptr, general_prompts}, rows, progress);
    std::ranges::copy(notices, std::back_inserter(evaluation.info.notices));
    if (mesh.rank() == 0) store_evaluation(folder / evaluation_files::kFolder, evaluation);
  }
  synchronize(mesh.device);
}

}  // namespace trainyard
