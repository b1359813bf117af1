#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "launch/ranks/heartbeats.h"
#include "run/run_lock.h"
#include "system/network.h"

// Starts this machine's rank processes, and tracks their exits.

namespace trainyard {

/// The supervisor's polling interval.
constexpr std::chrono::milliseconds kPollInterval{25};
/// How long to wait for the root cause after one rank has failed: a killed rank's peers may exit before it does.
constexpr std::chrono::seconds kFailureGrace{1};

/// Returns the path of trainyard-engine. Throws if the program is missing, or no compatible LibTorch is installed.
std::filesystem::path engine_program();

/// Which of a run's ranks are on this machine, and the address of the store through which all ranks rendezvous.
struct RankAssignment {
  int first = 0;
  int count = 1;
  int total = 1;
  Endpoint store;
  /// Set on rank 0's machine. It stays open until rank 0 serves on it, so no other run can take the port.
  std::optional<Socket> store_socket;

  /// Assigns the first `count` of `total` ranks, and opens the store's socket on a free port.
  static RankAssignment open(int count, int total, const std::string& address);
};

struct RankExit : ProcessExit {
  int rank = 0;
};

/// A run's engine processes on this machine. None outlives this object, or the thread that started it.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() { kill(); }

  /// Starts each rank with the `arguments`, a log in `run`, and the `lock` if this machine holds it. The ranks are held
  /// back until `on_forked`, which may read pids(), has returned. Rank 0 takes over the store's socket.
  void start(const std::vector<std::string>& arguments, const std::filesystem::path& run, RankAssignment& assignment,
             const RunLock* lock, const std::function<void()>& on_forked = {});

  [[nodiscard]] const std::vector<std::int64_t>& pids() const { return pids_; }

  /// The ranks that have exited on their own, in the order in which that was noticed. Never blocks.
  const std::vector<RankExit>& exits();

  /// Returns a rank that has sent no heartbeat for longer than `limit`. Call it often. Never blocks.
  std::optional<int> find_frozen(std::chrono::duration<double> limit);
  /// See Heartbeats::stall_time().
  [[nodiscard]] std::chrono::duration<double> stall_time() const { return heartbeats_.stall_time(); }

  /// Kills the remaining ranks and waits until they have exited. They do not appear in exits().
  void kill();

 private:
  int first_ = 0;
  std::vector<std::int64_t> pids_;
  std::vector<int> running_;  ///< Indices into pids_.
  std::vector<RankExit> exits_;
  Heartbeats heartbeats_;
};

}  // namespace trainyard
