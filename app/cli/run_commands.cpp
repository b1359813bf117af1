#include <fmt/format.h>

#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "base/messages.h"
#include "commands.h"
#include "metric_text.h"
#include "printing.h"
#include "run/changes.h"
#include "run/control.h"
#include "run/known_runs.h"
#include "run/run_reader.h"
#include "system/network.h"
#include "verdict/store.h"
#include "verdict/words.h"

namespace trainyard::cli {
namespace {

Json run_json(const fs::path& run) {
  Json json = to_json(read_status(run));
  json["name"] = run_path(run).filename().string();
  json["path"] = run_path(run).string();
  return json;
}

/// Returns "412 413 gpu07:88 gpu07:89". A PID without a host is on this machine.
std::string describe_processes(const RunStatus& status) {
  std::vector<std::string> words;
  for (std::size_t rank = 0; rank < status.pids.size(); ++rank) {
    const bool is_remote = rank < status.hosts.size() && status.hosts[rank] != host_name();
    words.push_back((is_remote ? status.hosts[rank] + ":" : "") + std::to_string(status.pids[rank]));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace

void show_status(const Arguments& arguments) {
  if (arguments.json) {
    std::cout << json_line(run_json(arguments.subject)) << "\n";
    return;
  }
  const RunStatus status = read_status(arguments.subject);
  RunReader reader(arguments.subject);
  reader.poll();
  const auto describe = [](const MetricsRow& last) {
    if (last.skipped) return fmt::format("step {} was skipped", last.step);
    return fmt::format("{} at step {}", describe_metrics(key_metrics(last)), last.step);
  };
  print_row("State", to_string(status.state) + (status.activity.empty() ? "" : " (" + status.activity + ")"));
  if (const auto evaluations = list_evaluations(arguments.subject); !evaluations.empty() && !is_live(status.state)) {
    const Summary& latest = evaluations.front().summary;
    const Headline verdict = headline(latest);
    const std::int64_t step = latest.info.step.value_or(status.step);
    print_row("Verdict",
              fmt::format("{}{}. {}{}", verdict.title, step == status.step ? "" : fmt::format(" at step {}", step),
                          verdict.detail,
                          latest.trained_on > 0 ? fmt::format(" Rows also trained on: {}.", latest.trained_on) : ""));
  }
  print_row("Step", fmt::format("{} of {}, in epoch {} of {}", status.step, status.steps, status.epoch, status.epochs));
  if (!reader.train().empty()) print_row("Training", describe(reader.train().back()));
  if (!reader.validation().empty()) print_row("Validation", describe(reader.validation().back()));
  if (status.time.flop_count > 0) {
    print_row("Time", describe_phases(status.time));
    print_row("Compute", describe_mfu(status.time));
  }
  if (!status.pids.empty()) print_row("PIDs", describe_processes(status));
  if (!status.divergence.empty() && status.error_kind != ErrorKind::kDiverged) print_row("Warning", status.divergence);
  if (!status.error.empty()) print_row("Error", status.error);
}

void list_runs(const Arguments& arguments) {
  const std::vector<fs::path> runs = known_runs();
  if (arguments.json) {
    print_json_array(runs, run_json);
    return;
  }
  if (runs.empty()) print_info("There are no runs yet. `trainyard train RECIPE` starts one.");
  for (const fs::path& run : runs) {
    const RunStatus status = read_status(run);
    std::cout << fmt::format("{:<12}{:>14}  {}{}\n", to_string(status.state),
                             fmt::format("{}/{}", status.step, status.steps), run.string(),
                             status.divergence.empty() ? "" : " (diverged)");
  }
}

void print_done(const std::filesystem::path& run) {
  const RunStatus status = read_status(run);
  print_info(fmt::format("Done. The run is {} at step {} of {}.", to_string(status.state), status.step, status.steps));
}

void stop(const Arguments& arguments) {
  const RunState state = read_status(arguments.subject).state;
  if (state == RunState::kQueued || state == RunState::kSuspended) {
    end_inactive_run(arguments.subject, RunState::kStopped);
  } else {
    send_command(arguments.subject, Command::kStop);
  }
  print_done(arguments.subject);
}

void set(const Arguments& arguments) {
  require_live_change(read_run_recipe(arguments.subject), arguments.overrides);
  send_command(arguments.subject, Command::kSet, arguments.overrides);
  print_done(arguments.subject);
}

}  // namespace trainyard::cli
