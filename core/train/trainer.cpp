#include "train/trainer.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <chrono>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "checkpoint/pieces.h"
#include "plan/schedule.h"
#include "train/learner.h"
#include "train/reporter.h"

namespace trainyard {
namespace {

/// A save that failed, known to every rank. The state in memory and the earlier checkpoints are unharmed.
class SaveError : public std::runtime_error {
 public:
  explicit SaveError(const std::string& cause) : std::runtime_error("The checkpoint was not saved. " + cause) {}
};

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

class Trainer {
 public:
  Trainer(const Job& job, const Mesh& mesh, Reporter& reporter, const std::optional<Checkpoint>& start,
          const std::atomic<bool>& interrupted)
      : job_(job),
        recipe_(job.recipe),
        mesh_(mesh),
        reporter_(reporter),
        interrupted_(interrupted),
        learner_(job, mesh, start),
        order_(job.train.size(), recipe_),
        last_step_(order_.last_step(learner_.position())),
        saved_(start.has_value()) {}

  void run() {
    reporter_.move_to(learner_.position(), last_step_);
    reporter_.record(saved_ ? "resumed" : "started");
    for (const std::string& notice : job_.notices) reporter_.record("notice", {{"message", notice}});
    if (learner_.position().step == 0) answer_prompts();

    StepStream steps(job_.train, order_, learner_.position(), learner_.packing(), mesh_.rank());
    while (const std::optional<Step> step = steps.next()) {
      if (obey_commands() == Command::kStop) {
        end(RunState::kStopped);
        return;
      }
      take(*step);
    }
    end(RunState::kFinished);
  }

 private:
  void take(const Step& step) {
    const MetricsRow row = learner_.train(step, learning_rate(recipe_, learner_.position().updates, last_step_));
    reporter_.append(row);
    if (row.skipped) {
      throw std::runtime_error(fmt::format(
          "The gradient of step {} is not finite. Resume from a checkpoint with a lower optimizer.lr.", row.step));
    }
    reporter_.move_to(learner_.position(), last_step_);
    saved_ = false;
    facts_ = {.ends_epoch = step.samples.ends_epoch, .ends_run = row.step == last_step_, .train_loss = row.loss};

    const bool milestone = facts_.ends_epoch || facts_.ends_run;
    if (milestone || is_due(row.step, recipe_.train.validate_every)) validate();
    if (milestone || is_due(row.step, recipe_.checkpoint.every_steps)) save();
  }

  void validate() {
    if (job_.validation) {
      reporter_.publish(state_, "Validating");
      const MetricsRow row = learner_.validate();
      reporter_.append(row);
      facts_.validation_loss = row.loss;
    }
    if (job_.validation || facts_.ends_run) answer_prompts();
  }

  void answer_prompts() {
    for (const std::string& prompt : recipe_.generate.prompts) {
      reporter_.publish(state_, "Answering prompts");
      reporter_.record("answered", {{"prompt", prompt}, {"answer", learner_.answer(prompt)}});
    }
  }

  /// Runs `part` on every rank and returns their results. If it fails on any, all throw.
  std::vector<Json> save_together(const std::function<Json()>& part) const {
    Json outcome;
    try {
      outcome["result"] = part();
    } catch (const std::system_error& error) {
      outcome = {{"error", error.what()}};
    }
    std::vector<Json> results;
    for (const Json& theirs : mesh_.control.exchange(outcome)) {
      if (theirs.contains("error")) throw SaveError(theirs["error"].get<std::string>());
      results.push_back(theirs["result"]);
    }
    return results;
  }

  void save() {
    if (saved_) return;
    reporter_.publish(state_, "Saving");
    Checkpoint checkpoint = facts_;
    checkpoint.position = learner_.position();
    checkpoint.data_fingerprint = job_.train.fingerprint();
    checkpoint.model_fingerprint = job_.model_fingerprint;
    checkpoint.ranks = mesh_.control.size();
    checkpoint.threads = at::get_num_threads();

    const auto write_own_file = [&] {
      const CheckpointFile file = write_pieces(checkpoint_draft(recipe_.output, checkpoint.position),
                                               learner_.executor(), moment_names(recipe_.optimizer.type));
      return Json::array({file.name, file.bytes, file.checksum});
    };
    for (const Json& file : save_together(write_own_file)) checkpoint.files.push_back({file[0], file[1], file[2]});
    const auto publish = [&] {
      return mesh_.rank() == 0 ? publish_checkpoint(recipe_.output, checkpoint, recipe_.checkpoint).path.string() : "";
    };
    reporter_.record("saved", {{"path", save_together(publish).front()}, {"epoch", checkpoint.position.epoch}});
    saved_ = true;
  }

  /// A save on request that fails is the sender's to hear of; the run goes on. Returns the error.
  std::string try_save() {
    try {
      save();
      return {};
    } catch (const SaveError& error) {
      if (mesh_.rank() == 0) remove_checkpoint_drafts(recipe_.output);
      reporter_.record("notice", {{"message", error.what()}});
      return error.what();
    }
  }

  void set_state(RunState state, const std::string& event) {
    if (std::exchange(state_, state) != state) reporter_.record(event);
  }

  /// Returns kNone once there is no command left and the run is not paused, or kStop once it has saved.
  Command obey_commands() {
    constexpr std::chrono::milliseconds kPausedPoll{50};
    reporter_.publish(state_);
    while (true) {
      // Ranks decide together: one leaving alone would strand the rest in their next collective.
      const Command command = reporter_.next_command(interrupted_);
      if (command == Command::kNone) {
        if (state_ != RunState::kPaused) return command;
        std::this_thread::sleep_for(kPausedPoll);
        continue;
      }
      if (command == Command::kStop) {
        save();
        return command;
      }
      if (command == Command::kPause) set_state(RunState::kPaused, "paused");
      if (command == Command::kContinue) set_state(RunState::kRunning, "continued");
      const std::string error = command == Command::kSave ? try_save() : "";
      reporter_.publish(state_);
      reporter_.acknowledge(error);
    }
  }

  void end(RunState state) {
    set_state(state, to_string(state));
    reporter_.publish(state_);
    reporter_.acknowledge();
  }

  const Job& job_;
  const Recipe& recipe_;
  const Mesh& mesh_;
  Reporter& reporter_;
  const std::atomic<bool>& interrupted_;
  Learner learner_;
  SampleOrder order_;
  std::int64_t last_step_;
  RunState state_ = RunState::kRunning;
  bool saved_;        ///< Whether a checkpoint holds the present position.
  Checkpoint facts_;  ///< What a checkpoint would say of the last step.
};

}  // namespace

void train(const Job& job, const Mesh& mesh, const std::atomic<bool>& interrupted) {
  Reporter reporter(job, mesh);
  const std::optional<Checkpoint> start = reporter.starting_point();
  if (start) reporter.move_to(start->position, SampleOrder(job.train.size(), job.recipe).last_step(start->position));
  reporter.publish(RunState::kStarting, "Loading the model");
  Trainer(job, mesh, reporter, start, interrupted).run();
}

}  // namespace trainyard
