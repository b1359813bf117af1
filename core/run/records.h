#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "metrics/metrics.h"
#include "metrics/time_use.h"

// The records that a run writes besides its metrics: events, its status, and the commands that it accepts.

namespace trainyard {

/// A line of events.jsonl: {"event": type, "time": ..., "step": ..., then the details}.
struct Event {
  std::string type;  ///< The manual's run folder reference lists the types.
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

/// The content of control/status.json.
struct RunStatus {
  RunState state = RunState::kStarting;
  std::string activity;  ///< For display: what a live run is doing besides training, such as "Validating" or "Saving".
  std::int64_t step = 0;
  std::int64_t steps = 0;
  std::int64_t epoch = 0;
  std::int64_t epochs = 0;
  std::vector<std::int64_t> pids;            ///< Indexed by rank. Empty unless the run is live.
  std::vector<std::string> hosts;            ///< The host name for each of `pids`.
  std::string error;                         ///< Why the run failed, or why it paused itself.
  ErrorKind error_kind = ErrorKind::kOther;  ///< The kind of `error`.
  std::string divergence;                    ///< Describes the divergence of the loss, if one was detected.
  bool stopped_by_signal = false;
  TimeUse time;  ///< How rank 0 has spent its time since the run last started.
};

enum class Command : std::uint8_t { kNone, kPause, kContinue, kSave, kStop, kSuspend, kSet };

inline bool ends_processes(Command command) { return command == Command::kStop || command == Command::kSuspend; }

/// "starting", "running", ...
std::string to_string(RunState state);
/// "pause", "continue", ...
std::string to_string(Command command);

/// True for starting, running and paused: the run has processes and accepts commands.
bool is_live(RunState state);

Json to_json(const Event& event);
Json to_json(const RunStatus& status);

/// Returns kNone for anything but a command's name.
Command command_named(const Json& name);

/// These throw Json::exception if the value is not a valid record.
Event event_from(const Json& json);
RunStatus status_from(const Json& json);

}  // namespace trainyard
