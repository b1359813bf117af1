#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "commands.h"
#include "launch/supervisor/supervisor.h"
#include "metric_text.h"
#include "modalities/traits.h"
#include "run/control.h"
#include "run/run_reader.h"
#include "terminal/progress_line.h"
#include "verdict/report.h"
#include "verdict/store.h"

namespace trainyard::cli {
namespace {

/// Prints a live run's progress by reading its folder, as the window does.
class RunDisplay {
 public:
  RunDisplay(const Node& node, ProgressLine& line)
      : run_(node.recipe.output),
        line_(&line),
        reader_(run_),
        shown_notices_(node.notices),
        traits_(&traits_of(node.recipe.task)) {
    reader_.skip_past_metrics();
    reader_.poll();
  }

  void update(bool stopping) {
    if (!std::exchange(stopping_, stopping) && stopping) {
      line_->info("Saving and stopping. Press Ctrl-C again to quit immediately without saving.");
    }
    if (!is_run_folder(run_)) return;
    print_updates();
    const RunStatus status = read_status(run_);
    line_->show(describe(status), status.step, status.steps);
  }

  void print_updates() {
    const RunReader::Change change = reader_.poll();
    for (const MetricsRow& row : reader_.validation() | std::views::drop(change.validation_kept)) {
      line_->info(fmt::format("Step {}: validation {}", row.step,
                              describe_metrics(quality_metrics(row), traits_->accuracy_name)));
    }
    for (const Event& event : reader_.events() | std::views::drop(change.events_kept)) {
      if (event.type == "time") {
        const TimeUse time = time_use_from(event.details);
        line_->info(fmt::format("Time: {}. Training ran at {}.", describe_phases(time), describe_mfu(time)));
      }
      if (event.type == "evaluated") verdict_ = event.details.value("path", "");
      if (event.type == "saved") line_->info(fmt::format("Step {}: saved", event.step));
      const std::string message = event.details.value("message", "");
      if (event.type == "restarted" || event.type == "diverged" || event.type == "recovered") {
        line_->info(fmt::format("Step {}: {}", event.step, message));
      }
      if (event.type == "verdict_failed") {
        line_->notice(fmt::format("There is no verdict. {} `trainyard eval {} --against base` tries again.", message,
                                  shell_quote(run_)));
      }
      if (event.type == "notice" && std::ranges::find(shown_notices_, message) == shown_notices_.end())
        line_->notice(message);
    }
  }

  [[nodiscard]] const RunReader& reader() const { return reader_; }
  /// The folder of the evaluation that this launch made, if it made one.
  [[nodiscard]] const fs::path& verdict() const { return verdict_; }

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
    std::vector<NamedValue> values = key_metrics(last);
    // More would push the time left off an 80-column line.
    if (values.size() > 2) values.resize(2);
    text += "  " + (last.skipped ? "skipped" : describe_metrics(values));
    if (seconds <= 0) return text;
    return fmt::format("{}  {} {}/s  {} left", text, describe_count(tokens / seconds), traits_->unit_plural,
                       describe_duration(seconds / steps * static_cast<double>(status.steps - status.step)));
  }

  fs::path run_;
  fs::path verdict_;
  ProgressLine* line_;
  RunReader reader_;
  std::vector<std::string> shown_notices_;
  const ModalityTraits* traits_;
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

void print_outcome(const fs::path& run, const RunStatus& status, const RunReader& reader) {
  if (status.state == RunState::kFailed) throw TypedError(status.error_kind, status.error);
  if (status.state == RunState::kInterrupted) {
    throw std::runtime_error(
        fmt::format("Ended at step {} without saving. `trainyard resume {}` continues from the latest checkpoint.",
                    status.step, shell_quote(run)));
  }
  const std::string metrics = reader.train().empty() || reader.train().back().skipped
                                  ? ""
                                  : " with " + describe_metrics(key_metrics(reader.train().back()));
  const bool finished = status.state == RunState::kFinished;
  const bool suspended = status.state == RunState::kSuspended;
  std::cout << fmt::format("{} at step {}{}. The run is in {}\n",
                           finished    ? "Finished"
                           : suspended ? "Suspended"
                                       : "Stopped",
                           status.step, metrics, run.string());
  if (!status.divergence.empty()) std::cout << status.divergence << "\n";
  if (!finished)
    std::cout << fmt::format("To continue: trainyard {} {}\n", suspended ? "continue" : "resume", shell_quote(run));
}

void run_node(Node node, bool detach, ProgressLine& line) {
  const Recipe recipe = node.recipe;
  for (const std::string& notice : node.notices) line.notice(notice);
  line.clear();
  if (detach) {
    supervise_detached(std::move(node));
    std::cout << recipe.output.string() << "\n";
    return;
  }
  line.info(
      fmt::format("Training from step {} to {} in {}", node.status.step, node.status.steps, recipe.output.string()));
  RunDisplay display(node, line);
  const RunStatus status = supervise(std::move(node), [&](bool stopping) { display.update(stopping); });
  display.print_updates();
  line.clear();
  if (const fs::path& verdict = display.verdict(); !verdict.empty()) {
    std::cout << "\n" << text_report(open_evaluation(verdict).summary, read_evaluation(verdict)) << "\n";
  }
  if (status.state != RunState::kFailed) print_answers(recipe.generate.prompts, display.reader().events());
  print_outcome(recipe.output, status, display.reader());
}

void start(const RunRequest& request, const Arguments& arguments, const std::function<void()>& on_start = {}) {
  const NodeOptions options{arguments.nodes, arguments.node_rank, arguments.master, arguments.wait_seconds};
  ProgressLine line;
  try {
    Node node = join_run(request, options, line.sink());
    if (on_start) on_start();
    run_node(std::move(node), arguments.detach, line);
  } catch (const AlreadyComplete& complete) {
    line.info(complete.what());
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

ResumeRequest make_resume_request(const Arguments& arguments) {
  ResumeRequest request{.run = arguments.subject,
                        .from = arguments.from,
                        .overrides = arguments.overrides,
                        .allow_changed_inputs = arguments.allow_changed_inputs};
  if (!arguments.into.empty()) request.into = arguments.into;
  return request;
}

void resume(const Arguments& arguments) { start({.resume = make_resume_request(arguments)}, arguments); }

void continue_run(const Arguments& arguments) {
  if (read_status(arguments.subject).state == RunState::kSuspended) {
    Arguments detached = arguments;
    detached.detach = true;
    resume(detached);
  }
  // A resumed run handles this command once it has loaded, so either way the run is training when this returns.
  send_command(arguments.subject, Command::kContinue);
  print_done(arguments.subject);
}

}  // namespace trainyard::cli
