#include "train/run_control.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "device/memory.h"
#include "kernels/fallback.h"
#include "kernels/matmul.h"
#include "train/all_ranks.h"
#include "train/memory_budget.h"
#include "train/rollouts.h"
#include "train/start_checks.h"

namespace trainyard {
namespace {

constexpr const char* kDivergenceAdvice =
    "Lower optimizer.lr, and resume from a checkpoint from before the loss rose, or start a new run.";

[[noreturn]] void throw_not_finite(const char* quantity, std::int64_t step) {
  throw FinalError(ErrorKind::kDiverged, fmt::format("The run diverged. The {} of step {} is not finite. {}", quantity,
                                                     step, kDivergenceAdvice));
}

[[noreturn]] void throw_overflow(const LossScale& scale, std::int64_t step) {
  throw FinalError(
      ErrorKind::kFp16Overflow,
      fmt::format("fp16 overflowed in {} steps in a row, up to step {}, at a loss scale of {} that cannot be lowered. "
                  "Use train.precision=bf16 or fp32, or lower train.loss_scale or optimizer.lr.",
                  scale.overflows_at_min, step, scale.value));
}

/// Returns the value of eval.best, unless that is the loss.
std::optional<NamedValue> validation_score(const MetricsRow& row, const EvalSettings& settings) {
  if (settings.best == "loss") return std::nullopt;
  return NamedValue{settings.best, row.find(settings.best).value_or(NAN)};
}

}  // namespace

RunControl::RunControl(Job job, const Mesh& mesh, const std::atomic<bool>& interrupted)
    : job_(std::move(job)),
      mesh_(mesh),
      interrupted_(interrupted),
      reporter_(job_, mesh),
      start_(reporter_.starting_point()),
      latest_(job_.recipe),
      changes_(start_.changes),
      state_(start_.paused ? RunState::kPaused : RunState::kRunning),
      trainer_(load_model()),
      evaluator_(job_, trainer_),
      saver_(job_, trainer_, reporter_, start_.checkpoint) {
  load_reference_values();
  if (!start_.checkpoint) return;
  unlock_checkpoint(*start_.checkpoint);
  early_stopping_ = start_.checkpoint->early_stopping;
  divergence_detector_ = start_.checkpoint->divergence_detector;
  tied_groups_ = start_.checkpoint->tied_groups;
  reporter_.set_divergence(divergence_detector_.divergence);
}

Trainer RunControl::load_model() {
  apply_changes(start_.checkpoint ? start_.checkpoint->position : Position());
  reporter_.publish(start_.paused ? RunState::kPaused : RunState::kStarting, "Loading the model");
  std::ranges::move(check_kernels(job_.plan, mesh_), std::back_inserter(job_.notices));
  peak_flops_ = measure_peak_flops(at::TensorOptions(mesh_.device).dtype(scalar_type(job_.plan.precision)));
  reset_peak_memory(mesh_.device);
  return {job_, mesh_, start_.checkpoint, start_.inputs};
}

void RunControl::load_reference_values() {
  if (!is_preference(recipe().task) || !trainer_.objective().needs_reference()) return;
  // Rank 0 sends them, since the ranks must agree on what is left to compute.
  const Json known = run_on_rank_zero(mesh_.control, [&] { return Json(read_reference_values(recipe().output)); });
  trainer_.reference().keep(known.get<ReferenceValues>(),
                            [this](const ReferenceValues& added) { reporter_.append_reference(added); });
}

void RunControl::start() {
  reporter_.record(start_.checkpoint ? "resumed" : "started");
  for (const std::string& message : job_.notices) notice(message);
  if (const auto& saved = start_.checkpoint;
      saved && saved->ranks == mesh_.control.size() && saved->threads != at::get_num_threads()) {
    notice(
        fmt::format("Each rank has {} threads, and had {} before, so rounding may differ from an uninterrupted run. "
                    "OMP_NUM_THREADS sets the number of threads.",
                    at::get_num_threads(), saved->threads));
  }
  if (position().step > 0) return;
  // The baseline is only logged. There is no checkpoint of it to be the best one.
  if (job_.validation) log_validation();
  if (scorer_failure_) throw FinalError(*scorer_failure_);
  answer_prompts();
}

Step RunControl::next_step() {
  enter(Phase::kData);
  if (!steps_) {
    steps_.emplace(job_.train, SampleOrder(job_.train, recipe()), position(), job_.plan.packing, mesh_.data.rank());
  }
  Step step = steps_->next().value();
  trainer_.drop_bad_samples(step);
  return step;
}

bool RunControl::is_excluded(const Step& step) const {
  return step.packed.samples == 0 || skip_steps_.contains(step.samples.after.step);
}

ReadyStep RunControl::prepare(Step& step) try {
  ReadyStep ready = trainer_.prepare(step);
  if (ready.groups.empty()) return ready;
  const std::int64_t number = step.samples.after.step;
  reporter_.append_groups(number, ready.groups);
  // Without values, every completion is the same.
  if (!backend_of(mesh_.device).holds_values) return ready;
  tied_groups_.record_step(std::ssize(ready.groups), ready.all_groups_tie());
  if (!tied_groups_.has_learned && (tied_groups_.should_stop() || number == last_step_)) {
    throw FinalError(SettingError("objective.rewards", explain_ties(ready.groups, tied_groups_.in_a_row)).info());
  }
  return ready;
} catch (const SharedError& error) {
  save_and_fail(error.info());
}

void RunControl::save_and_fail(ErrorInfo error) {
  if (position().step == 0) throw FinalError(error);
  for (std::string* text : {&error.message, &error.problem}) {
    if (!text->empty()) *text += " The run is saved. Fix the cause, and resume.";
  }
  throw FinalError(save(/*wait=*/true).value_or(error));
}

void RunControl::log_step(const MetricsRow& row) {
  enter(Phase::kSaving);
  update_time_use();
  reporter_.append(row, trainer_.sample_scores());
}

void RunControl::check_gradient(const Step& step, const MetricsRow& row) {
  if (!is_excluded(step)) {
    const std::optional<LossScale>& scale = trainer_.loss_scale();
    if (row.skipped && !scale) throw_not_finite("gradient", row.step);
    if (scale && scale->cannot_recover()) throw_overflow(*scale, row.step);
  }
  // Only now, so that a failed run's status names the last step that succeeded.
  reporter_.set_position(position(), last_step_);
}

bool RunControl::validation_is_due(const Step& step) const {
  return job_.validation && (step.samples.ends_epoch || position().step == last_step_ || tied_groups_.should_stop() ||
                             is_due(position().step, recipe().train.validate_every));
}

std::optional<MetricsRow> RunControl::log_validation() {
  enter(Phase::kValidation);
  reporter_.publish(state_, "Validating");
  MetricsRow row = evaluator_.validate(position());
  try {
    evaluator_.add_scores(row);
  } catch (const SharedError& error) {
    const auto is_program = [](const std::string& name) { return name.starts_with("command:"); };
    const bool is_reward = recipe().task == Task::kGrpo && std::ranges::none_of(recipe().eval.scorers, is_program);
    scorer_failure_ = SettingError(is_reward ? "objective.rewards" : "eval.scorers", error.what()).info();
    if (recipe().task == Task::kGrpo) return std::nullopt;
  }
  reporter_.append(row);
  return row;
}

std::optional<MetricsRow> RunControl::validate() {
  std::optional<MetricsRow> logged = log_validation();
  if (!logged) return std::nullopt;
  const MetricsRow& row = *logged;
  if (!std::isfinite(row.loss)) throw_not_finite("validation loss", row.step);
  const NamedValue watched = validation_score(row, recipe().eval).value_or(NamedValue{"loss", row.loss});
  if (std::isfinite(watched.value)) early_stopping_.update(watched, recipe().train.early_stopping);
  return logged;
}

void RunControl::end_step(const Step& step, const MetricsRow& row, const std::optional<MetricsRow>& validation) {
  const std::optional<double> validation_loss = validation ? std::optional(validation->loss) : std::nullopt;
  // GRPO's loss stays near 0 whatever happens.
  if (!is_excluded(step) && recipe().task != Task::kGrpo) check_divergence(row, validation_loss);
  log_pending_notices();
  if (validation || is_complete()) answer_prompts();
  saver_.record_step({.early_stopping = early_stopping_,
                      .divergence_detector = divergence_detector_,
                      .tied_groups = tied_groups_,
                      .ends_epoch = step.samples.ends_epoch,
                      .ends_run = is_complete(),
                      .train_loss = row.loss,
                      .validation_loss = validation_loss,
                      .validation_score = validation ? validation_score(*validation, recipe().eval) : std::nullopt});
  if (scorer_failure_) save_and_fail(*scorer_failure_);
  for (const BadSamples* bad : {&trainer_.bad_samples(), &evaluator_.bad_samples()}) {
    if (const std::optional<std::string> message = bad->limit_error()) {
      throw FinalError(save(/*wait=*/true).value_or(ErrorInfo{.message = *message}));
    }
  }
  // When a resume repeats this step, it must save before the step's live changes apply, as the first attempt did.
  if (saver_.due()) save(/*wait=*/false);
  if (changes_.has_any_at(position().step)) apply_changes(position());
}

void RunControl::finish() {
  // The all-gather of the last update may still be running.
  synchronize(mesh_.device);
  if (stops_early()) {
    notice(fmt::format("The run ends early: its validation {} has not improved in the last {} validations.",
                       early_stopping_.metric, early_stopping_.validations_since));
  }
  if (tied_groups_.should_stop()) {
    notice(
        fmt::format("The run ends early: in each of its last {} groups, every completion got the same reward, so "
                    "these prompts have nothing left to teach.",
                    tied_groups_.in_a_row));
  }
  if (trainer_.flops() > 0) reporter_.record("time", to_json(update_time_use()));
  reporter_.record("memory", {{"ranks", memory_report(trainer_.executor(), saver_.snapshot_bytes())}});
  if (final_state_ == RunState::kFinished && divergence_detector_.has_diverged()) {
    reporter_.acknowledge();
    throw FinalError(ErrorKind::kDiverged, fmt::format("{} {}", divergence_detector_.divergence, kDivergenceAdvice));
  }
  if (final_state_ == RunState::kFinished && !was_told_to_end_ && recipe().eval.verdict) give_verdict();
  set_state(final_state_, to_string(final_state_));
  reporter_.publish(state_);
  reporter_.acknowledge();
}

TimeUse RunControl::update_time_use() {
  const TimeUse time{trainer_.executor().timeline().seconds(), trainer_.flops(), peak_flops_};
  reporter_.set_time_use(time);
  return time;
}

void RunControl::log_pending_notices() {
  for (const std::string& message : take_self_test_warnings()) notice(message);
  for (BadSamples* bad : {&trainer_.bad_samples(), &evaluator_.bad_samples()}) {
    for (const std::string& message : bad->take_notices()) notice(message);
  }
}

// Training continues after a divergence is logged, because a spike may pass.
void RunControl::check_divergence(const MetricsRow& row, std::optional<double> validation_loss) {
  const bool had_diverged = divergence_detector_.has_diverged();
  divergence_detector_.record_step(row.step, row.loss);
  if (validation_loss) divergence_detector_.record_validation(row.step, *validation_loss);
  reporter_.set_divergence(divergence_detector_.divergence);
  if (divergence_detector_.has_diverged() == had_diverged) return;
  if (had_diverged) {
    reporter_.record("recovered", {{"message", "The loss is no longer far above its starting value."}});
  } else {
    reporter_.record("diverged", {{"message", divergence_detector_.divergence}});
  }
}

void RunControl::answer_prompts() {
  const std::vector<std::string>& prompts = recipe().generate.prompts;
  if (prompts.empty()) return;
  enter(Phase::kValidation);
  reporter_.publish(state_, "Answering prompts");
  for (std::size_t i = 0; const Reply& reply : evaluator_.answer_prompts()) {
    reporter_.record("answered", {{"prompt", prompts[i++]}, {"answer", reply.text}});
  }
}

RunControl::Failure RunControl::save(bool wait) {
  enter(Phase::kSaving);
  reporter_.publish(state_, "Saving");
  const Failure failure = saver_.begin();
  return pause_on(failure || !wait ? failure : saver_.finish());
}

}  // namespace trainyard
