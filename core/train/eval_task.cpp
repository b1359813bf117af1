#include "train/eval_task.h"

#include <cmath>
#include <numeric>

#include "base/files.h"
#include "base/stopwatch.h"
#include "device/memory.h"
#include "evaluation/inputs/run_needs.h"
#include "evaluation/task.h"
#include "job/teacher_source.h"
#include "plan/device_choice.h"
#include "plan/evaluation_plan.h"
#include "run/checkpoints/manifest.h"
#include "run/run_folder.h"
#include "system/telemetry.h"
#include "train/batches.h"
#include "train/comparison.h"
#include "train/start_checks.h"
#include "train/teacher.h"
#include "verdict/rewards.h"
#include "verdict/store.h"

namespace trainyard {
namespace {

/// The command that started the ranks has verified the checkpoint, and holds its lock.
std::optional<Checkpoint> checkpoint_at(const std::string& folder) {
  return folder.empty() ? std::nullopt : std::optional(read_manifest(folder));
}

Plan plan_for(const SavedModel& model, const GenerationLoad& load, const std::optional<ModelSource>& teacher) {
  RankDevice device = rank_device_for(model.recipe, Hardware::detect());
  // A run may be training beside this.
  if (const std::int64_t available = available_memory_bytes(); !device.backend.is_gpu && available > 0) {
    device.bytes = std::min(device.bytes, available / *model.recipe.parallel.ranks);
  }
  return make_evaluation_plan(model.recipe, model.source.spec, load, device, teacher ? &teacher->spec : nullptr);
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

/// See training_losses(). `start` may be null.
std::vector<double> sample_losses(Predictor& predictor, const Recipe& recipe, const Dataset& dataset,
                                  const WeightSource& weights, const WeightSource* start) {
  std::vector<std::int64_t> all(dataset.size());
  std::iota(all.begin(), all.end(), 0);
  Executor& executor = predictor.executor();
  std::vector<RowOutput> at_start;
  if (start != nullptr) {
    executor.chunks().load(std::cref(*start));
    at_start = predictor.reply_losses(dataset, all);
  }
  executor.chunks().load(std::cref(weights));
  if (!is_preference(recipe.task)) {
    BadSamples samples(recipe, dataset, Split::kTrain, executor.mesh());
    return predictor.losses(samples, all);
  }
  std::vector<double> losses;
  losses.reserve(all.size());
  for (const RowOutput& output : predictor.reply_losses(dataset, all)) {
    const double margin =
        rewards_of(output, start != nullptr ? &at_start[losses.size()] : nullptr, recipe.objective.beta).margin();
    losses.push_back(std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin))));
  }
  return losses;
}

}  // namespace

void run_eval_rank(const fs::path& folder, const Rendezvous& rendezvous, Mesh& mesh) {
  const EvalTask task = nlohmann::json::parse(read_file(folder / task_files::kTask));
  SavedModel model{.recipe = read_run_recipe(folder), .checkpoint = checkpoint_at(task.checkpoint)};
  model.recipe.eval.scorers = task.scorers;
  const Recipe& recipe = model.recipe;
  model.source = ModelSource::open_run_copy(recipe.model, folder / run_files::kModel);
  model.source.use_system(recipe);
  model.keep_experts_packed();
  const Dataset dataset = load_scored_data(model, task.data, {});
  std::vector<GeneralPrompt> general_prompts;
  if (task.measures_forgetting) general_prompts = load_general_prompts(recipe, model.source);
  const std::optional<ModelSource> teacher_source =
      task.teacher.empty() ? std::nullopt : open_kept_teacher(recipe, task.teacher, {});

  const std::int64_t answered = is_generated(task.kind) ? task.limit : 0;
  Plan plan = plan_for(model, with_evaluation({}, recipe, &dataset, answered, general_prompts), teacher_source);
  agree_on_plan(plan, rendezvous.control());
  mesh = connect_ranks(rendezvous, recipe.parallel, plan);
  const std::vector<std::string> notices = check_kernels(plan, mesh);
  Executor executor(plan, mesh);
  const WeightSource weights(recipe, model.source, model.checkpoint);
  const ProgressSink progress = progress_writer(folder, mesh);
  std::optional<WeightSource> start;
  if (task.measures_start) start.emplace(recipe, model.source, std::nullopt);

  if (task.data == ScoredData::kTraining) {
    Predictor predictor(executor, recipe, model.source, progress);
    const Json losses = sample_losses(predictor, recipe, dataset, weights, start ? &*start : nullptr);
    if (mesh.rank() == 0) replace_file(folder / task_files::kLosses, json_line(losses), Durability::kCached);
  } else {
    executor.chunks().load(std::cref(weights),
                           [&](TensorId tensor) { return !model.source.spec.tensors[tensor].trained; });
    std::optional<WeightSource> baseline;
    if (task.compares) baseline.emplace(recipe, model.source, checkpoint_at(task.baseline_checkpoint));
    Comparison comparison{recipe, model.source, weights, baseline ? &*baseline : nullptr, general_prompts};
    if (start) comparison.start = baseline && task.baseline_checkpoint.empty() ? &*baseline : &*start;
    std::optional<Teacher> teacher;
    if (teacher_source) {
      teacher.emplace(*plan.teacher, recipe, *teacher_source, mesh);
      comparison.teacher = [&](const PackedStep& packed) {
        std::vector<Batch> batches = make_shared_batches(packed, executor);
        teacher->add_predictions(packed, batches);
        return batches;
      };
    }
    const EvalRows rows = read_eval_rows(recipe, *model.source.modality, dataset, task.kind, task.limit);
    Evaluation evaluation = measure(executor, comparison, rows, progress);
    std::ranges::copy(notices, std::back_inserter(evaluation.info.notices));
    if (mesh.rank() == 0) store_evaluation(folder / evaluation_files::kFolder, evaluation);
  }
  synchronize(mesh.device);
}

}  // namespace trainyard
