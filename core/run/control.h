#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run/records.h"

// Sends commands to a live run through small files in RUN/control/. To start or resume a run, call `trainyard train
// --detach` or `trainyard resume --detach`: each prints the run's folder and returns once the run is live.

namespace trainyard {

/// A command that has been sent to a run. It stays pending even if this object or the sending process ends.
class SentCommand {
 public:
  /// Never blocks. A run that is still starting executes the command when it is ready. Throws InputError if the run is
  /// not live.
  SentCommand(std::filesystem::path run, Command command, const std::vector<std::string>& overrides = {});

  /// Returns whether the command has taken effect. For stop and suspend, the run's processes must also have exited.
  /// Never blocks. Throws std::runtime_error if the run rejected the command, or ended without executing it.
  bool done();

 private:
  std::filesystem::path run_;
  Command command_;
  std::filesystem::path request_;
  std::string start_;
  bool acknowledged_ = false;
};

/// Sends the command and waits until it is done().
void send_command(const std::filesystem::path& run, Command command, const std::vector<std::string>& overrides = {});

/// Marks a queued or suspended run, which has no process to take a command, as stopped, or as failed with `error`.
void end_inactive_run(const std::filesystem::path& run, RunState state, const ErrorInfo& error = {});

/// The trainer's side: reads the pending commands and replies to them.
class CommandInbox {
 public:
  explicit CommandInbox(std::filesystem::path run) : run_(std::move(run)) {}

  /// Returns the oldest command that is not yet acknowledged, or kNone.
  Command next();
  /// The overrides of the command that next() returned.
  [[nodiscard]] const std::vector<std::string>& overrides() const { return overrides_; }
  /// Replies to that command. An empty `error` means success.
  void acknowledge(const std::string& error);

 private:
  std::filesystem::path run_;
  std::optional<std::filesystem::path> request_;
  std::vector<std::string> overrides_;
};

}  // namespace trainyard
