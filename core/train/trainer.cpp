#include "train/trainer.h"

#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <stdexcept>
#include <thread>
#include <utility>

#include "plan/schedule.h"
#include "train/learner.h"
#include "train/reporter.h"
#include "train/saver.h"

namespace trainyard {
namespace {

[[noreturn]] void fail_as_diverged(const char* quantity, std::int64_t step) {
  throw std::runtime_error(
      fmt::format("The {} of step {} is not finite. Lower optimizer.lr, and resume from a checkpoint "
                  "from before the loss rose, or start a new run.",
                  quantity, step));
}

[[noreturn]] void fail_as_overflowing(const LossScale& scale, std::int64_t step) {
  throw std::runtime_error(
      fmt::format("fp16 overflowed in {} steps in a row, up to step {}, at a loss scale of {} that cannot be lowered. "
                  "Use train.precision=bf16 or fp32, or lower train.loss_scale or optimizer.lr.",
                  scale.futile_steps, step, scale.value));
}

class Trainer {
 public:
  Trainer(const Job& job, const Mesh& mesh, Reporter& reporter, const std::atomic<bool>& interrupted)
      : job_(job),
        recipe_(job.recipe),
        mesh_(mesh),
        reporter_(reporter),
        interrupted_(interrupted),
        start_(reporter.starting_point()),
        order_(job.train.size(), recipe_),
        last_step_(order_.last_step(start_position())),
        learner_(load()),
        saver_(job, learner_, reporter, start_.has_value()) {}

  void run() {
    reporter_.record(start_ ? "resumed" : "started");
    for (const std::string& notice : job_.notices) reporter_.record("notice", {{"message", notice}});
    if (learner_.position().step == 0) answer_prompts();

    StepStream steps(job_.train, order_, learner_.position(), learner_.packing(), mesh_.data.rank());
    bool goes_on = obey_commands();
    while (const std::optional<Step> step = goes_on ? steps.next() : std::nullopt) {
      take(*step);
      goes_on = obey_commands();
    }
    reporter_.record("memory", {{"ranks", learner_.memory_report()}});
    const RunState end = learner_.position().step < last_step_ ? RunState::kStopped : RunState::kFinished;
    set_state(end, to_string(end));
    reporter_.publish(state_);
    reporter_.acknowledge();
  }

 private:
  [[nodiscard]] Position start_position() const { return start_ ? start_->position : Position(); }

  Learner load() {
    reporter_.move_to(start_position(), last_step_);
    reporter_.publish(RunState::kStarting, "Loading the model");
    return {job_, mesh_, start_};
  }

  void take(const Step& step) {
    const MetricsRow row = learner_.train(step, learning_rate(recipe_, learner_.position().updates, last_step_));
    reporter_.append(row);
    const std::optional<LossScale>& scale = learner_.loss_scale();
    if (row.skipped && !scale) fail_as_diverged("gradient", row.step);
    if (scale && scale->is_hopeless()) fail_as_overflowing(*scale, row.step);
    reporter_.move_to(learner_.position(), last_step_);

    Checkpoint facts{.ends_epoch = step.samples.ends_epoch, .ends_run = row.step == last_step_, .train_loss = row.loss};
    const bool validates =
        job_.validation && (facts.ends_epoch || facts.ends_run || is_due(row.step, recipe_.train.validate_every));
    if (validates) facts.validation_loss = validate();
    if (validates || facts.ends_run) answer_prompts();
    saver_.note_step(facts);
  }

  double validate() {
    reporter_.publish(state_, "Validating");
    const MetricsRow row = learner_.validate();
    reporter_.append(row);
    if (!std::isfinite(row.loss)) fail_as_diverged("validation loss", row.step);
    return row.loss;
  }

  void answer_prompts() {
    for (const std::string& prompt : recipe_.generate.prompts) {
      reporter_.publish(state_, "Answering prompts");
      reporter_.record("answered", {{"prompt", prompt}, {"answer", learner_.answer(prompt)}});
    }
  }

  void set_state(RunState state, const std::string& event) {
    if (std::exchange(state_, state) != state) reporter_.record(event);
  }

  /// A failure pauses the run, whose state would otherwise be at risk or lost. Returns the error.
  std::optional<std::string> save() {
    reporter_.publish(state_, "Saving");
    std::optional<std::string> error = saver_.save();
    if (error) {
      reporter_.record("notice",
                       {{"message", *error + " The run is paused with nothing lost. Mend that, then continue."}});
      set_state(RunState::kPaused, "paused");
    }
    return error;
  }

  /// Between steps: saves if that is due, and carries out commands for as long as there are any or the run is paused.
  /// Returns false if the run has saved and must stop.
  bool obey_commands() {
    constexpr std::chrono::milliseconds kPausedPoll{50};
    bool status_is_current = false;
    while (true) {
      if (state_ == RunState::kRunning && saver_.due()) save();
      if (!std::exchange(status_is_current, true)) reporter_.publish(state_);

      // Ranks decide together: one leaving alone would strand the rest in their next collective.
      const auto [command, by_signal] = reporter_.next_order(interrupted_);
      if (command == Command::kNone) {
        if (state_ == RunState::kRunning) return true;
        std::this_thread::sleep_for(kPausedPoll);
        continue;
      }
      if (command == Command::kPause) set_state(RunState::kPaused, "paused");
      if (command == Command::kContinue) set_state(RunState::kRunning, "continued");
      const auto error = command == Command::kSave || command == Command::kStop ? save() : std::nullopt;
      if (command == Command::kStop && !error) return false;
      if (by_signal) throw std::runtime_error(*error);
      reporter_.publish(state_);
      reporter_.acknowledge(error.value_or(""));
      status_is_current = false;
    }
  }

  const Job& job_;
  const Recipe& recipe_;
  const Mesh& mesh_;
  Reporter& reporter_;
  const std::atomic<bool>& interrupted_;
  std::optional<Checkpoint> start_;
  SampleOrder order_;
  std::int64_t last_step_;
  Learner learner_;
  Saver saver_;
  RunState state_ = RunState::kRunning;
};

}  // namespace

void train(const Job& job, const Mesh& mesh, const std::atomic<bool>& interrupted) {
  Reporter reporter(job, mesh);
  Trainer(job, mesh, reporter, interrupted).run();
}

}  // namespace trainyard
