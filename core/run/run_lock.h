#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/files.h"

namespace trainyard {

/// The right to train in a run folder. The kernel drops it when the last process that shares it ends, however it ends,
/// so it also tells whether a run is alive.
class RunLock {
 public:
  /// The environment variable through which a supervisor hands descriptor() down to its ranks.
  static constexpr const char* kVariable = "TRAINYARD_LOCK_FD";

  /// Takes the lock and begins a new start of the run: commands and failure reports of earlier ones no longer count.
  /// Throws InputError if it is held.
  explicit RunLock(const std::filesystem::path& run);

  [[nodiscard]] int descriptor() const { return file_.descriptor(); }

 private:
  File file_;
};

/// Looks without taking the lock, so that watching a run never keeps it from starting.
bool is_locked(const std::filesystem::path& run);

/// Whether this process shares the run's lock with the supervisor that started it.
bool inherits_lock(const std::filesystem::path& run);

/// Differs for each time that the lock was taken.
std::string start_id(const std::filesystem::path& run);

}  // namespace trainyard
