#include <fmt/format.h>

#include <cmath>
#include <iostream>
#include <ranges>

#include "base/files.h"
#include "base/network.h"
#include "base/wording.h"
#include "commands.h"
#include "run/changes.h"
#include "run/checkpoint_care.h"
#include "run/control.h"
#include "run/known_runs.h"
#include "run/run_reader.h"
#include "run/sample_log.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

Json run_json(const fs::path& run) {
  Json json = to_json(read_status(run));
  json["name"] = run_path(run).filename().string();
  json["path"] = run_path(run).string();
  return json;
}

struct CheckedCheckpoint {
  Checkpoint checkpoint;
  std::optional<std::string> damage;
};

std::vector<CheckedCheckpoint> checked_checkpoints(const Arguments& arguments) {
  const std::vector<Checkpoint> checkpoints = arguments.only.empty()
                                                  ? list_checkpoints(arguments.subject)
                                                  : std::vector{name_checkpoint(arguments.subject, arguments.only)};
  const Scrutiny scrutiny = arguments.checksums ? Scrutiny::kChecksums : Scrutiny::kSizes;
  ProgressLine line;
  for (const std::string& problem : unreadable_checkpoints(arguments.subject)) line.say("note: " + problem);
  std::vector<CheckedCheckpoint> checked;
  checked.reserve(checkpoints.size());
  for (const Checkpoint& one : checkpoints) checked.push_back({one, find_damage(one, scrutiny, line.sink())});
  return checked;
}

Json checkpoint_json(const CheckedCheckpoint& checked) {
  const auto& [checkpoint, damage] = checked;
  const auto nullable = [](const std::optional<double>& loss) { return loss ? Json(*loss) : Json(); };
  return {{"step", checkpoint.position.step},
          {"epoch", checkpoint.position.epoch},
          {"path", checkpoint.path.string()},
          {"bytes", checkpoint.bytes()},
          {"ends_epoch", checkpoint.ends_epoch},
          {"ends_run", checkpoint.ends_run},
          {"damaged", damage.has_value()},
          {"damage", damage ? Json(*damage) : Json()},
          {"pinned", checkpoint.pinned},
          {"starts_branch", checkpoint.starts_branch},
          {"train_loss", nullable(checkpoint.train_loss)},
          {"validation_loss", nullable(checkpoint.validation_loss)}};
}

template <typename Items, typename Convert>
void print_json_array(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  std::cout << json_line(array) << "\n";
}

std::string loss_text(const std::optional<double>& loss) {
  return loss && !std::isnan(*loss) ? fmt::format("{:.4f}", *loss) : "-";
}

const char* marks_of(const Checkpoint& checkpoint, bool is_damaged) {
  if (is_damaged) return " (damaged)";
  if (checkpoint.pinned) return " (pinned)";
  return checkpoint.starts_branch ? " (starts a branch)" : "";
}

/// "412 413 gpu07:88 gpu07:89": a bare number is a process of this machine.
std::string describe_processes(const RunStatus& status) {
  std::vector<std::string> words;
  for (std::size_t rank = 0; rank < status.pids.size(); ++rank) {
    const bool is_elsewhere = rank < status.hosts.size() && status.hosts[rank] != host_name();
    words.push_back((is_elsewhere ? status.hosts[rank] + ":" : "") + std::to_string(status.pids[rank]));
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
  const auto row = [](const char* label, const std::string& text) {
    std::cout << fmt::format("{:<12}{}\n", label, text);
  };
  const auto measure = [](const MetricsRow& last) {
    if (last.skipped) return fmt::format("step {} was skipped", last.step);
    return fmt::format("loss {:.4f} at step {}", last.loss, last.step);
  };
  row("State", to_string(status.state) + (status.activity.empty() ? "" : " (" + status.activity + ")"));
  row("Step", fmt::format("{} of {}, in epoch {} of {}", status.step, status.steps, status.epoch, status.epochs));
  if (!reader.train().empty()) row("Training", measure(reader.train().back()));
  if (!reader.validation().empty()) row("Validation", measure(reader.validation().back()));
  if (status.time.operations > 0) {
    row("Time", describe_phases(status.time));
    row("Products", describe_matrix_share(status.time));
  }
  if (!status.pids.empty()) row("Processes", describe_processes(status));
  if (!status.error.empty()) row("Error", status.error);
}

void list_runs(const Arguments& arguments) {
  const std::vector<fs::path> runs = known_runs();
  if (arguments.json) {
    print_json_array(runs, run_json);
    return;
  }
  if (runs.empty()) std::cerr << "There are no runs yet. `trainyard train RECIPE` starts one.\n";
  for (const fs::path& run : runs) {
    const RunStatus status = read_status(run);
    std::cout << fmt::format("{:<12}{:>14}  {}\n", to_string(status.state),
                             fmt::format("{}/{}", status.step, status.steps), run.string());
  }
}

void show_checkpoints(const Arguments& arguments) {
  require_run(arguments.subject);
  const std::vector<CheckedCheckpoint> checkpoints = checked_checkpoints(arguments);
  if (arguments.json) {
    print_json_array(checkpoints, checkpoint_json);
    return;
  }
  if (checkpoints.empty()) {
    std::cerr << "The run has no checkpoint yet.\n";
    return;
  }
  constexpr std::string_view kColumns = "{:>8}  {:<9}{:>8}{:>12}{:>10}  {}\n";
  std::cout << fmt::format(kColumns, "Step", "Epoch", "Loss", "Validation", "Size", "Folder");
  for (const auto& [one, damage] : checkpoints) {
    std::cout << fmt::format(kColumns, one.position.step,
                             fmt::format("{}{}", one.position.epoch, one.ends_epoch ? " (end)" : ""),
                             loss_text(one.train_loss), loss_text(one.validation_loss), describe_bytes(one.bytes()),
                             one.path.string() + marks_of(one, damage.has_value()));
  }
}

void show_samples(const Arguments& arguments) {
  const std::vector<SampleScore> samples = read_step_samples(arguments.subject, arguments.step);
  std::vector<std::string> texts;
  if (arguments.details) texts = read_sample_texts(read_run_recipe(arguments.subject), samples);
  if (arguments.json) {
    print_json_array(std::views::iota(std::size_t{0}, samples.size()), [&](std::size_t i) {
      const auto& [origin, tokens, loss] = samples[i];
      Json json = {{"file", origin.file},
                   {"line", origin.line > 0 ? Json(origin.line) : Json()},
                   {"supervised_tokens", tokens},
                   {"loss", loss}};
      if (arguments.details) json["text"] = texts[i];
      return json;
    });
    return;
  }
  constexpr std::string_view kColumns = "{:>10}{:>8}  {}\n";
  std::cout << fmt::format(kColumns, "Loss", "Tokens", "From");
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto& [origin, tokens, loss] = samples[i];
    std::cout << fmt::format(kColumns, loss_text(loss), tokens,
                             origin.line > 0 ? fmt::format("{}:{}", origin.file, origin.line) : origin.file);
    // Quoted, so that a row's control characters do not reach the terminal.
    if (arguments.details && !texts[i].empty()) std::cout << fmt::format(kColumns, "", "", json_line(texts[i]));
  }
}

void pin(const Arguments& arguments) {
  require_run(arguments.subject);
  const Checkpoint checkpoint = name_checkpoint(arguments.subject, arguments.from);
  set_pinned(checkpoint, arguments.command == "pin");
  std::cout << checkpoint.path.string() << "\n";
}

void stop(const Arguments& arguments) {
  const RunState state = read_status(arguments.subject).state;
  if (state == RunState::kQueued || state == RunState::kSuspended) {
    end_at_rest(arguments.subject, RunState::kStopped);
  } else {
    send_command(arguments.subject, Command::kStop);
  }
}

void set(const Arguments& arguments) {
  require_live_change(read_run_recipe(arguments.subject), arguments.overrides);
  send_command(arguments.subject, Command::kSet, arguments.overrides);
}

}  // namespace trainyard::cli
