// The part of RunControl that compares the finished run with its base model.

#include <fmt/format.h>

#include "evaluation/finish.h"
#include "job/run_base.h"
#include "run/checkpoints/manifest.h"
#include "train/all_ranks.h"
#include "train/comparison.h"
#include "train/run_control.h"
#include "verdict/store.h"

namespace trainyard {
namespace {

/// Points out a checkpoint that validated better than the one in the verdict.
void note_better_checkpoint(Evaluation& evaluation, const Recipe& recipe) {
  const std::vector<Checkpoint> all = list_checkpoints(recipe.output);
  const Checkpoint* best = best_checkpoint(all);
  if (best == nullptr || best->position.step == evaluation.info.step) return;
  evaluation.info.notices.push_back(
      fmt::format("The best checkpoint by validation {} is that of step {}.", recipe.eval.best, best->position.step));
}

}  // namespace

void RunControl::give_verdict() try {
  if (!backend_of(mesh_.device).holds_values) return;
  // From here on, nothing can make the run fail or restart. It stays live until its lock is released.
  reporter_.publish(RunState::kFinished, "Evaluating");
  const Recipe& recipe = job_.recipe;
  std::vector<GeneralPrompt> general_prompts;
  run_on_all_ranks(mesh_.control, [&] {
    general_prompts = load_general_prompts(recipe, job_.model);
    return Json();
  });
  if (!job_.validation && general_prompts.empty()) return;

  std::optional<Checkpoint> checkpoint;
  const std::string folder = run_on_rank_zero(mesh_.control, [&] {
    checkpoint = find_checkpoint_unverified(recipe.output, stops_early() ? "best" : "latest");
    return checkpoint->path.string();
  });
  std::optional<WeightSource> base;
  std::optional<WeightSource> tuned;
  run_on_all_ranks(mesh_.control, [&] {
    require_run_base(recipe, job_.model, {});
    base.emplace(recipe, job_.model, std::nullopt);
    tuned.emplace(recipe, job_.model, read_manifest(folder));
    return Json();
  });

  Comparison comparison{recipe, job_.model, *tuned, &*base, general_prompts};
  if (has_relative_rewards(recipe)) comparison.start = &*base;
  if (recipe.task == Task::kDistill) {
    comparison.teacher = [this](const PackedStep& packed) {
      Step step{.packed = packed};
      return trainer_.source().prepare(step, Split::kValidation).batches;
    };
  }
  Evaluation evaluation = measure(trainer_.executor(), comparison, evaluator_.rows(),
                                  [this](const Progress& progress) { poll_during_verdict(progress); });
  const auto judge = [&](const std::function<void()>& on_tick) {
    EvaluationInfo& info = evaluation.info;
    info.model = model_name(recipe.output);
    info.step = checkpoint->position.step;
    info.baseline = base_name(job_.model);
    info.baseline_is_base = true;
    note_better_checkpoint(evaluation, recipe);
    if (job_.validation) mark_trained_rows(evaluation.rows, *job_.model.modality, *job_.validation, job_.train);
    finish_evaluation(evaluation, validation_scorers(recipe), recipe, &job_, on_tick);
    return Json();
  };
  wait_for_rank_zero(mesh_.control, judge, [this] { poll_during_verdict({"Scoring the answers"}); });
  const Json path = run_on_rank_zero(mesh_.control, [&] {
    return store_evaluation(recipe.output / evaluation_files::kFolder, evaluation).path.string();
  });
  reporter_.record("evaluated", {{"path", path}});
} catch (const SharedError& error) {
  reporter_.record("verdict_failed", {{"message", error.what()}});
}

void RunControl::poll_during_verdict(const Progress& progress) {
  const std::string count = progress.total > 0 ? fmt::format(", {} of {}", progress.done, progress.total) : "";
  reporter_.publish(RunState::kFinished, fmt::format("Evaluating. {}{}", progress.task, count));
  const Reporter::Request request = reporter_.next_request(interrupted_);
  if (ends_processes(request.command)) throw SharedError(ErrorKind::kOther, "The evaluation was stopped.");
  if (request.command == Command::kNone) return;
  reporter_.acknowledge("The run has finished training, and is being evaluated. It can only be stopped.");
}

}  // namespace trainyard
