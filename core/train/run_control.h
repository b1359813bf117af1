#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "recipe/step_ranges.h"
#include "train/evaluator.h"
#include "train/reporter.h"
#include "train/saver.h"
#include "train/trainer.h"

namespace trainyard {

/// Everything around the training loop's arithmetic: the user's commands, live changes of settings, logging, stopping
/// rules and checkpoints. Every rank must make the same calls.
class RunControl {
 public:
  /// Loads the model and the run's latest checkpoint. `mesh` and `interrupted` must outlive it.
  RunControl(Job job, const Mesh& mesh, const std::atomic<bool>& interrupted);

  [[nodiscard]] Trainer& trainer() { return trainer_; }
  /// The settings in force for the next step.
  [[nodiscard]] const Recipe& recipe() const { return job_.recipe; }
  [[nodiscard]] std::int64_t last_step() const { return last_step_; }

  /// Logs the start. If the model is still untrained, validates it and answers the recipe's prompts.
  void start();

  /// Executes the waiting commands, and blocks while the run is paused. Returns true if another step follows, or false
  /// once the run is saved and must end.
  bool handle_commands();

  /// Returns this rank's part of the next batch.
  Step next_step();
  /// Whether the step is one of `data.skip_steps`, or has no sample left.
  [[nodiscard]] bool is_excluded(const Step& step) const;
  /// Makes the step's batches, and logs any completions. Throws FinalError, after saving, if a reward or the reference
  /// fails, and if the run cannot learn because all its groups tie.
  ReadyStep prepare(Step& step);

  /// Writes the step's metrics.
  void log_step(const MetricsRow& row);
  /// Throws FinalError if the gradient is not finite and a lower fp16 loss scale cannot fix that.
  void check_gradient(const Step& step, const MetricsRow& row);

  [[nodiscard]] bool validation_is_due(const Step& step) const;
  /// Validates and logs the result, of which GRPO has none if a reward failed. Throws FinalError if the loss is not
  /// finite.
  std::optional<MetricsRow> validate();

  /// Checks for divergence, answers the prompts after a validation, and starts a checkpoint if one is due.
  void end_step(const Step& step, const MetricsRow& row, const std::optional<MetricsRow>& validation);

  /// Logs time and memory use, the verdict and the final state. Throws FinalError if the run finished with a diverged
  /// loss.
  void finish();

 private:
  using Failure = Saver::Failure;

  [[nodiscard]] const Position& position() const { return trainer_.position(); }
  [[nodiscard]] bool stops_early() const { return early_stopping_.should_stop(recipe().train.early_stopping); }
  [[nodiscard]] bool is_complete() const {
    return position().step >= last_step_ || stops_early() || tied_groups_.should_stop();
  }

  Trainer load_model();
  void load_reference_values();
  /// Saves the steps so far, and ends the run with the error.
  [[noreturn]] void save_and_fail(ErrorInfo error);
  void enter(Phase phase) { trainer_.executor().timeline().enter(phase); }
  TimeUse update_time_use();
  void notice(const std::string& message) { reporter_.record("notice", {{"message", message}}); }
  void log_pending_notices();
  void check_divergence(const MetricsRow& row, std::optional<double> validation_loss);
  std::optional<MetricsRow> log_validation();
  void answer_prompts();
  Failure save(bool wait);

  // In run_commands.cpp.
  void set_state(RunState state, const std::string& event);
  /// Pauses the run if something could not be written, so that the unsaved steps are not lost. Returns `failure`.
  Failure pause_on(Failure failure);
  Failure execute(const Reporter::Request& request);
  Failure change_settings(const std::vector<std::string>& overrides);
  /// Switches to the settings that are in force after this position.
  void apply_changes(const Position& at);

  // In run_verdict.cpp.
  /// Compares the trained model with its base. It replaces the weights in memory, so the run must be saved and over.
  void give_verdict();
  /// Publishes the progress, and throws if the run was told to end.
  void poll_during_verdict(const Progress& progress);

  Job job_;
  const Mesh& mesh_;
  const std::atomic<bool>& interrupted_;
  Reporter reporter_;
  StartingPoint start_;
  Recipe latest_;  ///< With all live changes, including those of later steps that a resume has yet to repeat.
  ChangeList changes_;
  RunState state_;
  RunState final_state_ = RunState::kFinished;
  bool was_told_to_end_ = false;
  std::optional<ErrorInfo> scorer_failure_;
  std::int64_t last_step_ = 0;
  StepRanges skip_steps_{std::vector<std::string>()};
  std::optional<StepStream> steps_;
  EarlyStopping early_stopping_;
  DivergenceDetector divergence_detector_;
  TiedGroups tied_groups_;
  double peak_flops_ = 0;
  Trainer trainer_;
  Evaluator evaluator_;
  Saver saver_;
};

}  // namespace trainyard
