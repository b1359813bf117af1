#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "run/records.h"

// Steering a live run through small files in RUN/control/. To start or resume one, run `trainyard train --detach` or
// `trainyard resume --detach`: each prints the run's folder and returns once the run is live.

namespace trainyard {

/// A command on its way. It stays in force if this object, or the sender, goes away.
class SentCommand {
 public:
  /// Never waits. A run that is still starting takes the command when it is ready. Throws InputError if the run is not
  /// live.
  SentCommand(std::filesystem::path run, Command command, const std::vector<std::string>& overrides = {});

  /// Whether the command has taken effect; for one that ends the run, also whether the run's processes are gone. Never
  /// waits. Throws std::runtime_error if the run refused the command, or ended without carrying it out.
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

/// Makes a queued or suspended run, which has no process to tell, a stopped one, or with its `error` a failed one.
void end_at_rest(const std::filesystem::path& run, RunState state, const std::string& error = {});

/// The trainer's end.
class CommandInbox {
 public:
  explicit CommandInbox(std::filesystem::path run) : run_(std::move(run)) {}

  /// The oldest command that is not yet acknowledged, or kNone.
  Command next();
  /// That command's.
  [[nodiscard]] const std::vector<std::string>& overrides() const { return overrides_; }
  void acknowledge(const std::string& error);

 private:
  std::filesystem::path run_;
  std::optional<std::filesystem::path> request_;
  std::vector<std::string> overrides_;
};

}  // namespace trainyard
