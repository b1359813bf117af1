#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

// Detects frozen ranks. A thread in each rank writes heartbeats to a pipe however long a step takes, so a slow rank
// keeps beating and a frozen one does not. A slow or full disk cannot block a pipe. Each heartbeat also carries the
// rank's progress (base/activity.h).

namespace trainyard {

/// The environment variable through which a rank gets the pipe's descriptor.
constexpr const char* kHeartbeatVariable = "TRAINYARD_HEARTBEAT_FD";

/// Starts the rank's heartbeat thread. Does nothing under another launcher, such as torchrun.
void start_heartbeat();

/// The supervisor's side, which reads the heartbeats.
class Heartbeats {
 public:
  Heartbeats();
  Heartbeats(const Heartbeats&) = delete;
  Heartbeats& operator=(const Heartbeats&) = delete;
  ~Heartbeats();

  [[nodiscard]] int write_descriptor() const { return pipe_[1]; }

  /// Returns the first of `pids` that has been silent for longer than `limit`. Call it often. Never blocks.
  std::optional<std::int64_t> find_frozen(const std::vector<std::int64_t>& pids, std::chrono::duration<double> limit);

  /// How long some rank has waited on its GPU while no rank made progress, as of the last find_frozen().
  [[nodiscard]] std::chrono::duration<double> stall_time() const { return stall_time_; }

 private:
  struct RankState {
    bool has_started = false;
    std::int64_t progress = 0;
    bool depends_on_gpu = false;
    std::chrono::steady_clock::duration silence{};
  };

  std::array<int, 2> pipe_{};
  std::map<std::int64_t, RankState> states_;
  std::chrono::steady_clock::duration stall_time_{};
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
};

}  // namespace trainyard
