#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <ranges>

#include "base/files.h"
#include "base/format.h"
#include "commands.h"
#include "launch/supervisor/supervisor.h"
#include "run/control.h"
#include "run/run_reader.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

/// Shows a live run from its folder, as the window does.
class RunDisplay {
 public:
  RunDisplay(const Node& node, ProgressLine& line)
      : run_(node.recipe.output),
        line_(&line),
        reader_(run_),
        said_(node.notices),
        unit_(node.recipe.task == Task::kImage ? "images" : "tokens"),
        accuracy_(node.recipe.task == Task::kImage ? "accuracy" : "token accuracy") {
    reader_.skip_past_metrics();
    reader_.poll();
  }

  void update(bool stopping) {
    if (!std::exchange(stopping_, stopping) && stopping) {
      line_->say("Saving and stopping. Press Ctrl-C again to end at once, without saving.");
    }
    if (!holds_run(run_)) return;
    tell_news();
    const RunStatus status = read_status(run_);
    line_->show(describe(status),
                static_cast<double>(status.step) / static_cast<double>(std::max<std::int64_t>(status.steps, 1)));
  }

  void tell_news() {
    const RunReader::Change change = reader_.poll();
    for (const MetricsRow& row : reader_.validation() | std::views::drop(change.validation_kept)) {
      const std::string errors =
          row.wer && row.cer ? fmt::format(", WER {:.1f}%, CER {:.1f}%", *row.wer * 100, *row.cer * 100) : "";
      line_->say(fmt::format("Step {}: validation loss {:.4f}, {} {:.1f}%{}", row.step, row.loss, accuracy_,
                             row.accuracy * 100, errors));
    }
    for (const Event& event : reader_.events() | std::views::drop(change.events_kept)) {
      if (event.type == "time") {
        const TimeUse time = time_use_from(event.details);
        line_->say(fmt::format("Time: {}. The steps ran at {}.", describe_phases(time), describe_matrix_share(time)));
      }
      if (event.type == "saved") line_->say(fmt::format("Step {}: saved", event.step));
      const std::string message = event.details.value("message", "");
      if (event.type == "restarted" || event.type == "diverged" || event.type == "recovered") {
        line_->say(fmt::format("Step {}: {}", event.step, message));
      }
      if (event.type == "notice" && std::ranges::find(said_, message) == said_.end()) line_->say("note: " + message);
    }
  }

  [[nodiscard]] const RunReader& reader() const { return reader_; }

 private:
  [[nodiscard]] std::string describe(const RunStatus& status) const {
    std::string text = fmt::format("step {}/{}", status.step, status.steps);
    if (status.state == RunState::kPaused) return text + "  Paused";
    if (!status.activity.empty() || reader_.train().empty()) return text + "  " + status.activity;

    constexpr int kRecentSteps = 20;
    double seconds = 0;
    double tokens = 0;
    double steps = 0;
    for (const MetricsRow& row : reader_.train() | std::views::reverse | std::views::take(kRecentSteps)) {
      seconds += row.seconds;
      tokens += static_cast<double>(row.tokens);
      ++steps;
    }
    const MetricsRow& last = reader_.train().back();
    text += last.skipped ? "  skipped" : fmt::format("  loss {:.4f}", last.loss);
    if (seconds <= 0) return text;
    return fmt::format("{}  {} {}/s  {} left", text, describe_count(tokens / seconds), unit_,
                       describe_duration(seconds / steps * static_cast<double>(status.steps - status.step)));
  }

  fs::path run_;
  ProgressLine* line_;
  RunReader reader_;
  std::vector<std::string> said_;
  const char* unit_;
  const char* accuracy_;
  bool stopping_ = false;
};

void print_answers(const std::vector<std::string>& prompts, const std::vector<Event>& events) {
  for (const std::string& prompt : prompts) {
    std::vector<const Event*> answers;
    for (const Event& event : events) {
      if (event.type == "answered" && event.details.value("prompt", "") == prompt) answers.push_back(&event);
    }
    if (answers.empty()) continue;
    const auto print = [](const char* label, const Event& event) {
      std::cout << fmt::format("{} (step {}): {}\n", label, event.step, event.details.value("answer", ""));
    };
    std::cout << "\nPrompt: " << prompt << "\n";
    print("Before", *answers.front());
    if (answers.back()->step != answers.front()->step) print("After", *answers.back());
    if (&prompt == &prompts.back()) std::cout << "\n";
  }
}

void print_ending(const fs::path& run, const RunStatus& status, const RunReader& reader) {
  if (status.state == RunState::kFailed) throw std::runtime_error(status.error);
  if (status.state == RunState::kInterrupted) {
    throw std::runtime_error(
        fmt::format("Ended at step {} without saving. `trainyard resume {}` goes on from the latest checkpoint.",
                    status.step, shell_word(run)));
  }
  const std::string loss = reader.train().empty() || reader.train().back().skipped
                               ? ""
                               : fmt::format(" with loss {:.4f}", reader.train().back().loss);
  const bool finished = status.state == RunState::kFinished;
  const bool suspended = status.state == RunState::kSuspended;
  std::cout << fmt::format("{} at step {}{}. The run is in {}\n",
                           finished    ? "Finished"
                           : suspended ? "Suspended"
                                       : "Stopped",
                           status.step, loss, run.string());
  if (!status.divergence.empty()) std::cout << status.divergence << "\n";
  if (!finished)
    std::cout << fmt::format("To go on: trainyard {} {}\n", suspended ? "continue" : "resume", shell_word(run));
}

void carry_out(Node node, bool detach, ProgressLine& line) {
  const Recipe recipe = node.recipe;
  for (const std::string& notice : node.notices) line.say("note: " + notice);
  line.clear();
  if (detach) {
    supervise_detached(std::move(node));
    std::cout << recipe.output.string() << "\n";
    return;
  }
  line.say(
      fmt::format("Training from step {} to {} in {}", node.status.step, node.status.steps, recipe.output.string()));
  RunDisplay display(node, line);
  const RunStatus status = supervise(std::move(node), [&](bool stopping) { display.update(stopping); });
  display.tell_news();
  line.clear();
  if (status.state != RunState::kFailed) print_answers(recipe.generate.prompts, display.reader().events());
  print_ending(recipe.output, status, display.reader());
}

void start(const RunRequest& request, const Arguments& arguments, const std::function<void()>& on_start = {}) {
  const NodeOptions options{arguments.nodes, arguments.node_rank, arguments.master, arguments.wait_seconds};
  ProgressLine line;
  try {
    Node node = join_run(request, options, line.sink());
    if (on_start) on_start();
    carry_out(std::move(node), arguments.detach, line);
  } catch (const AlreadyComplete& complete) {
    line.say(complete.what());
    if (arguments.detach) std::cout << complete.run().string() << "\n";
  }
}

}  // namespace

void train(const Arguments& arguments) { train_then(arguments, {}); }

void train_then(const Arguments& arguments, const std::function<void()>& on_start) {
  start({.recipe = arguments.subject,
         .resume_if_present = arguments.resume_if_present,
         .resume = {.overrides = arguments.overrides, .allow_changed_inputs = arguments.allow_changed_inputs}},
        arguments, on_start);
}

ResumeRequest resume_request_in(const Arguments& arguments) {
  ResumeRequest request{.run = arguments.subject,
                        .from = arguments.from,
                        .overrides = arguments.overrides,
                        .allow_changed_inputs = arguments.allow_changed_inputs};
  if (!arguments.into.empty()) request.into = arguments.into;
  return request;
}

void resume(const Arguments& arguments) { start({.resume = resume_request_in(arguments)}, arguments); }

void continue_run(const Arguments& arguments) {
  if (read_status(arguments.subject).state == RunState::kSuspended) {
    Arguments detached = arguments;
    detached.detach = true;
    resume(detached);
  }
  // A revived run takes this once it has loaded, so that in both cases it is training when this returns.
  send_command(arguments.subject, Command::kContinue);
}

}  // namespace trainyard::cli
