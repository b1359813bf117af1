#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

namespace trainyard {

/// The path of trainyard-engine. Throws std::runtime_error if it is not there.
std::filesystem::path engine_program();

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

  /// The ranks share the run's lock. They wait until `on_made` has returned, which may read pids().
  void start(const std::filesystem::path& run, int count, int lock_descriptor, const std::function<void()>& on_made);

  [[nodiscard]] const std::vector<std::int64_t>& pids() const { return pids_; }

  /// The ranks that have ended by themselves, in the order that they were noticed. Never waits.
  const std::vector<RankExit>& exits();

  /// Ends the rest at once and waits until they are gone. They do not appear in exits().
  void kill();

 private:
  std::vector<std::int64_t> pids_;
  std::vector<int> running_;
  std::vector<RankExit> exits_;
};

}  // namespace trainyard
