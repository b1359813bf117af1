#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

// A thread in each rank writes to a pipe, however long a step takes. So a slow rank is heard and a frozen one is not,
// and a slow or full disk silences nobody. A beat also tells of the rank's progress (base/activity.h).

namespace trainyard {

/// The environment variable through which a rank gets the pipe's descriptor.
constexpr const char* kHeartbeatVariable = "TRAINYARD_HEARTBEAT_FD";

/// For a rank. Does nothing under a launcher that does not listen.
void start_heartbeat();

/// The supervisor's end.
class Heartbeats {
 public:
  Heartbeats();
  Heartbeats(const Heartbeats&) = delete;
  Heartbeats& operator=(const Heartbeats&) = delete;
  ~Heartbeats();

  [[nodiscard]] int ranks_descriptor() const { return pipe_[1]; }

  /// The first of these processes that has been silent for longer than `limit`. Call it often. Never waits.
  std::optional<std::int64_t> find_frozen(const std::vector<std::int64_t>& pids, std::chrono::duration<double> limit);

  /// For how long some rank has depended on its GPU while none made progress, as of the last find_frozen().
  [[nodiscard]] std::chrono::duration<double> standstill() const { return standstill_; }

 private:
  struct Pulse {
    bool has_begun = false;
    std::int64_t progress = 0;
    bool depends_on_gpu = false;
    std::chrono::steady_clock::duration silence{};
  };

  std::array<int, 2> pipe_{};
  std::map<std::int64_t, Pulse> pulses_;
  std::chrono::steady_clock::duration standstill_{};
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
};

}  // namespace trainyard
