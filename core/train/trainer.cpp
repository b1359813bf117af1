#include "train/trainer.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/failure_words.h"
#include "device/memory.h"
#include "kernels/matmul.h"
#include "recipe/step_ranges.h"
#include "recipe/yaml/recipe_yaml.h"
#include "schedule/learning_rate.h"
#include "train/learner.h"
#include "train/reporter.h"
#include "train/saver.h"
#include "train/start_checks.h"

namespace trainyard {
namespace {

constexpr const char* kWayBack =
    "Lower optimizer.lr, and resume from a checkpoint from before the loss rose, or start a new run.";

[[noreturn]] void fail_as_diverged(const char* quantity, std::int64_t step) {
  throw FinalError(fmt::format("The run {}. The {} of step {} is {}. {}", failure_words::kDiverged, quantity, step,
                               failure_words::kNotFinite, kWayBack));
}

[[noreturn]] void fail_as_overflowing(const LossScale& scale, std::int64_t step) {
  throw FinalError(
      fmt::format("{} in {} steps in a row, up to step {}, at a loss scale of {} that cannot be lowered. "
                  "Use train.precision=bf16 or fp32, or lower train.loss_scale or optimizer.lr.",
                  failure_words::kOverflow, scale.futile_steps, step, scale.value));
}

class Trainer {
 public:
  Trainer(Job job, const Mesh& mesh, const std::atomic<bool>& interrupted)
      : job_(std::move(job)),
        mesh_(mesh),
        interrupted_(interrupted),
        reporter_(job_, mesh),
        start_(reporter_.starting_point()),
        latest_(job_.recipe),
        changes_(start_.changes),
        state_(start_.paused ? RunState::kPaused : RunState::kRunning),
        learner_(load()),
        saver_(job_, learner_, reporter_, start_.checkpoint) {
    if (!start_.checkpoint) return;
    release_checkpoint(*start_.checkpoint);
    early_stopping_ = start_.checkpoint->early_stopping;
    loss_watch_ = start_.checkpoint->loss_watch;
    reporter_.note_divergence(loss_watch_.divergence);
  }

  void run() {
    reporter_.record(start_.checkpoint ? "resumed" : "started");
    for (const std::string& notice : job_.notices) reporter_.record("notice", {{"message", notice}});
    if (const auto& saved = start_.checkpoint;
        saved && saved->ranks == mesh_.control.size() && saved->threads != at::get_num_threads()) {
      reporter_.record("notice",
                       {{"message", fmt::format("Each rank has {} threads, and had {} before, so rounding may "
                                                "differ from an unbroken run's. OMP_NUM_THREADS sets them.",
                                                at::get_num_threads(), saved->threads)}});
    }
    if (position().step == 0) answer_prompts();

    std::optional<RunState> end;
    while (!(end = obey_commands())) {
      enter(Phase::kData);
      if (!steps_) steps_.emplace(job_.train, order(recipe()), position(), learner_.packing(), mesh_.data.rank());
      take(steps_->next().value());
      if (changes_.has_any_at(position().step)) follow_changes(position());
    }
    // The last update's weights may still be on their way.
    synchronize(mesh_.device);
    if (stops_early()) {
      reporter_.record("notice", {{"message", fmt::format("The run ends early: its validation loss has not improved in "
                                                          "the last {} validations.",
                                                          early_stopping_.validations_since)}});
    }
    if (learner_.operations() > 0) reporter_.record("time", to_json(note_time()));
    reporter_.record("memory", {{"ranks", learner_.memory_report(saver_.snapshot_bytes())}});
    if (end == RunState::kFinished && loss_watch_.has_diverged()) {
      reporter_.acknowledge();
      throw FinalError(fmt::format("{} {}", loss_watch_.divergence, kWayBack));
    }
    set_state(*end, to_string(*end));
    reporter_.publish(state_);
    reporter_.acknowledge();
  }

 private:
  /// The one in force, which the learner and the saver read too.
  [[nodiscard]] const Recipe& recipe() const { return job_.recipe; }
  [[nodiscard]] const Position& position() const { return learner_.position(); }
  [[nodiscard]] SampleOrder order(const Recipe& settings) const { return {job_.train, settings}; }
  [[nodiscard]] bool stops_early() const { return early_stopping_.ends_run(recipe().train.early_stopping); }
  [[nodiscard]] bool is_complete() const { return position().step >= last_step_ || stops_early(); }

  Learner load() {
    follow_changes(start_.checkpoint ? start_.checkpoint->position : Position());
    reporter_.publish(start_.paused ? RunState::kPaused : RunState::kStarting, "Loading the model");
    std::ranges::move(check_kernels(job_.plan, mesh_), std::back_inserter(job_.notices));
    matrix_rate_ = measure_matrix_rate(at::TensorOptions(mesh_.device).dtype(scalar_type(job_.plan.precision)));
    forget_peak(mesh_.device);
    return {job_, mesh_, start_.checkpoint, start_.inputs};
  }

  void enter(Phase phase) { learner_.executor().timeline().enter(phase); }

  TimeUse note_time() {
    const TimeUse time{learner_.executor().timeline().seconds(), learner_.operations(), matrix_rate_};
    reporter_.note(time);
    return time;
  }

  void follow_changes(const Position& at) {
    job_.recipe = changes_.recipe_after(at.step, latest_);
    last_step_ = order(recipe()).last_step(at);
    steps_.reset();
    reporter_.move_to(at, last_step_);
  }

  void take(Step step) {
    learner_.leave_out_failures(step);
    const double rate = learning_rate(recipe(), position().updates, last_step_);
    const bool is_left_out =
        step.packed.supervised_tokens == 0 || StepRanges(recipe().data.skip_steps).contains(step.samples.after.step);
    const MetricsRow row = is_left_out ? learner_.leave_out(step, rate) : learner_.train(step, rate);
    enter(Phase::kSaving);
    note_time();
    reporter_.append(row, learner_.last_samples());
    const std::optional<LossScale>& scale = learner_.loss_scale();
    if (row.skipped && !is_left_out && !scale) fail_as_diverged("gradient", row.step);
    if (scale && !is_left_out && scale->is_hopeless()) fail_as_overflowing(*scale, row.step);
    reporter_.move_to(position(), last_step_);

    Checkpoint facts{.ends_epoch = step.samples.ends_epoch, .train_loss = row.loss};
    const bool validates = job_.validation && (facts.ends_epoch || row.step == last_step_ ||
                                               is_due(row.step, recipe().train.validate_every));
    if (validates) facts.validation_loss = validate();
    if (!is_left_out) watch_loss(row, facts.validation_loss);
    for (const std::string& notice : learner_.take_notices()) reporter_.record("notice", {{"message", notice}});
    facts.early_stopping = early_stopping_;
    facts.loss_watch = loss_watch_;
    facts.ends_run = is_complete();
    if (validates || facts.ends_run) answer_prompts();
    saver_.note_step(facts);
    if (const std::optional<std::string> excess = learner_.excess_of_failures()) {
      throw FinalError(save(/*waits=*/true).value_or(*excess));
    }
    // Before any change of this step, as it was the first time.
    if (saver_.due()) save(/*waits=*/false);
  }

  /// The run trains on, since a spike may pass.
  void watch_loss(const MetricsRow& row, std::optional<double> validation_loss) {
    const bool had_diverged = loss_watch_.has_diverged();
    loss_watch_.note_step(row.step, row.loss);
    if (validation_loss) loss_watch_.note_validation(row.step, *validation_loss);
    reporter_.note_divergence(loss_watch_.divergence);
    if (loss_watch_.has_diverged() == had_diverged) return;
    if (had_diverged) {
      reporter_.record("recovered", {{"message", "The loss is no longer far above where it began."}});
    } else {
      reporter_.record("diverged", {{"message", loss_watch_.divergence}});
    }
  }

  double validate() {
    enter(Phase::kValidation);
    reporter_.publish(state_, "Validating");
    const MetricsRow row = learner_.validate();
    reporter_.append(row);
    if (!std::isfinite(row.loss)) fail_as_diverged("validation loss", row.step);
    early_stopping_.note(row.loss, recipe().train.early_stopping);
    return row.loss;
  }

  void answer_prompts() {
    for (const std::string& prompt : recipe().generate.prompts) {
      enter(Phase::kValidation);
      reporter_.publish(state_, "Answering prompts");
      reporter_.record("answered", {{"prompt", prompt}, {"answer", learner_.answer(prompt)}});
    }
  }

  void set_state(RunState state, const std::string& event) {
    if (std::exchange(state_, state) != state) reporter_.record(event);
  }

  /// What cannot be written pauses the run, whose state would otherwise be at risk or lost. Returns `failure`.
  std::optional<std::string> pause_on(std::optional<std::string> failure) {
    if (failure) {
      const std::string message = *failure + " The run is paused with nothing lost. Fix that, then continue.";
      reporter_.record("notice", {{"message", message}});
      set_state(RunState::kPaused, "paused");
      reporter_.publish_hold(message);
    }
    return failure;
  }

  Saver::Failure save(bool waits) {
    enter(Phase::kSaving);
    reporter_.publish(state_, "Saving");
    const Saver::Failure failure = saver_.begin();
    return pause_on(failure || !waits ? failure : saver_.finish());
  }

  /// Returns why it refuses, if it does.
  std::optional<std::string> change(const std::vector<std::string>& overrides) {
    try {
      require_live_change(latest_, overrides);
      const Recipe wanted = with_overrides(recipe(), overrides);
      const std::int64_t last = order(wanted).last_step(position());
      if (last != last_step_ && last <= position().step) {
        return fmt::format("The run is at step {}, and would have no step left. `trainyard stop` ends it.", last);
      }
      ChangeList changes = changes_;
      changes.add(position().step, latest_, overrides);
      const Recipe latest = with_overrides(latest_, overrides);
      if (std::optional<std::string> failure = reporter_.store(changes, latest)) return failure;

      const Json settings = differences(recipe(), wanted);
      if (!settings.empty()) reporter_.record("changed", {{"settings", settings}});
      const bool frees_room = keeps_fewer(wanted.checkpoint, recipe().checkpoint);
      changes_ = std::move(changes);
      latest_ = latest;
      follow_changes(position());
      if (frees_room) pause_on(saver_.rotate());
      return std::nullopt;
    } catch (const InputError& error) {
      return error.what();
    }
  }

  /// Returns why it could not, if so.
  std::optional<std::string> carry_out(const Reporter::Order& order) {
    if (order.command == Command::kPause) set_state(RunState::kPaused, "paused");
    if (order.command == Command::kContinue) set_state(RunState::kRunning, "continued");
    if (order.command == Command::kSet) return change(order.overrides);
    if (order.command == Command::kSave) saver_.note_manual_save();
    if (order.command == Command::kSave || ends_processes(order.command)) return save(/*waits=*/true);
    return order.command == Command::kContinue && saver_.due() ? save(/*waits=*/true) : std::nullopt;
  }

  /// Between steps: carries out commands for as long as there are any or the run is paused. Returns the state in which
  /// the run, with its position saved, must end; or nothing if it takes another step.
  std::optional<RunState> obey_commands() {
    constexpr std::chrono::milliseconds kPausedPoll{50};
    reporter_.publish(state_);
    while (true) {
      pause_on(saver_.collect());
      // Ranks decide together: one leaving alone would strand the rest in their next collective.
      const Reporter::Order order = reporter_.next_order(interrupted_);
      if (state_ == RunState::kRunning) pause_on(order.trouble);

      if (order.command != Command::kNone) {
        const std::optional<std::string> error = carry_out(order);
        if (ends_processes(order.command) && !error) {
          if (is_complete()) return RunState::kFinished;
          return order.command == Command::kStop ? RunState::kStopped : RunState::kSuspended;
        }
        if (order.by_signal) throw FinalError(*error);
        reporter_.publish(state_);
        reporter_.acknowledge(error.value_or(""));
      } else if (state_ == RunState::kPaused) {
        enter(Phase::kIdle);
        std::this_thread::sleep_for(kPausedPoll);
      } else if (!is_complete()) {
        return std::nullopt;
      } else if (!save(/*waits=*/true)) {
        return RunState::kFinished;
      }
    }
  }

  Job job_;
  const Mesh& mesh_;
  const std::atomic<bool>& interrupted_;
  Reporter reporter_;
  StartingPoint start_;
  Recipe latest_;  ///< With the changes of steps that are still to be taken again.
  ChangeList changes_;
  RunState state_;
  std::int64_t last_step_ = 0;
  std::optional<StepStream> steps_;
  EarlyStopping early_stopping_;
  LossWatch loss_watch_;
  double matrix_rate_ = 0;
  Learner learner_;
  Saver saver_;
};

}  // namespace

void train(const Job& job, const Mesh& mesh, const std::atomic<bool>& interrupted) {
  Trainer(job, mesh, interrupted).run();
}

}  // namespace trainyard
