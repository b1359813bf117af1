#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/ranks/heartbeats.h"
#include "run/run_lock.h"
#include "system/network.h"

namespace trainyard {

/// How long a supervisor sleeps between two looks at what it waits for.
constexpr std::chrono::milliseconds kTick{25};
/// After one rank has failed, for the true cause to show: a killed rank's peers may be gone before it is.
constexpr std::chrono::seconds kFailureGrace{1};

/// The path of trainyard-engine. Throws if it is not there, or has no LibTorch to run with.
std::filesystem::path engine_program();

/// Which of a run's ranks are on this machine, and where all of them meet.
struct Seats {
  int first = 0;
  int count = 1;
  int total = 1;
  Endpoint store;
  /// On rank 0's machine. It is open from here until rank 0 serves on it, so no other run can take the port.
  std::optional<Socket> store_socket;

  /// The first `count` of `total`, on a free port.
  static Seats open(int count, int total, const std::string& address);
};

struct RankExit {
  int rank = 0;
  int code = 0;  ///< The exit status, unless a signal ended it.
  int signal = 0;

  [[nodiscard]] bool failed() const { return code != 0 || signal != 0; }
};

/// A run's engine processes on this machine. None outlives this object, or the thread that made it.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() { kill(); }

  /// Gives each engine the `arguments`, a log in `run`, and a share in the `lock` if this machine holds it. They wait
  /// until `on_made` has returned, which may read pids(). The seats' socket goes to rank 0.
  void start(const std::vector<std::string>& arguments, const std::filesystem::path& run, Seats& seats,
             const RunLock* lock, const std::function<void()>& on_made = {});

  [[nodiscard]] const std::vector<std::int64_t>& pids() const { return pids_; }

  /// The ranks that have ended by themselves, in the order that they were noticed. Never waits.
  const std::vector<RankExit>& exits();

  /// A rank that has had no heartbeat for longer than `limit`. Call it often. Never waits.
  std::optional<int> find_frozen(std::chrono::duration<double> limit);
  /// As Heartbeats has it.
  [[nodiscard]] std::chrono::duration<double> standstill() const { return heartbeats_.standstill(); }

  /// Ends the rest at once and waits until they are gone. They do not appear in exits().
  void kill();

 private:
  int first_ = 0;
  std::vector<std::int64_t> pids_;
  std::vector<int> running_;  ///< Indices into pids_.
  std::vector<RankExit> exits_;
  Heartbeats heartbeats_;
};

}  // namespace trainyard
