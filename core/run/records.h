#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "metrics/metrics.h"
#include "metrics/time_use.h"

// What a run says about itself: the rows of metrics.jsonl and events.jsonl, and its status.

namespace trainyard {

/// A line of events.jsonl: {"event": type, "time": ..., "step": ..., then the details}.
struct Event {
  std::string type;  ///< docs/run-folder.md lists them, with their details.
  double time = 0;   ///< Seconds since 1970.
  std::int64_t step = 0;
  Json details = Json::object();
};

enum class RunState : std::uint8_t {
  kStarting,
  kRunning,
  kPaused,
  kStopped,
  kFinished,
  kFailed,
  kInterrupted,
  kSuspended,
  kQueued
};

struct RunStatus {
  RunState state = RunState::kStarting;
  std::string activity;  ///< What a live run is busy with besides steps: "Loading the model", "Validating", "Saving".
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t epoch = 0;
  std::int64_t epochs = 0;
  std::vector<std::int64_t> pids;            ///< By rank. Empty unless the run is live.
  std::vector<std::string> hosts;            ///< The machine on which each of `pids` means something.
  std::string error;                         ///< Why it failed, or why it paused by itself.
  ErrorKind error_kind = ErrorKind::kOther;  ///< The kind of `error`.
  std::string divergence;                    ///< As LossWatch has it.
  bool stopped_by_signal = false;
  TimeUse time;  ///< Rank 0's, since the run last started.
};

enum class Command : std::uint8_t { kNone, kPause, kContinue, kSave, kStop, kSuspend, kSet };

inline bool ends_processes(Command command) { return command == Command::kStop || command == Command::kSuspend; }

/// "starting", "running", ...
std::string to_string(RunState state);
/// "pause", "continue", ...
std::string to_string(Command command);

/// Starting, running or paused: the run has processes and takes commands.
bool is_live(RunState state);

Json to_json(const Event& event);
Json to_json(const RunStatus& status);

/// kNone for anything but a command's name.
Command command_named(const Json& name);

/// These throw Json::exception when the value is not such a record.
Event event_from(const Json& json);
RunStatus status_from(const Json& json);

}  // namespace trainyard
