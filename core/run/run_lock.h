#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/files.h"

namespace trainyard {

/// The exclusive lock on a run folder. The kernel releases it when the last process that shares it exits, however it
/// exits, so the lock also shows whether a run is alive.
class RunLock {
 public:
  /// The environment variable in which a supervisor passes descriptor() to its ranks.
  static constexpr const char* kVariable = "TRAINYARD_LOCK_FD";

  /// Takes the lock, gives the run a new start_id(), and discards earlier commands and failure reports. Throws
  /// InputError if another process holds the lock.
  explicit RunLock(const std::filesystem::path& run);

  [[nodiscard]] int descriptor() const { return file_.descriptor(); }

 private:
  File file_;
};

/// Tests the lock without taking it, so that watching a run never prevents it from starting.
bool is_locked(const std::filesystem::path& run);

/// Whether this process shares the run's lock with the supervisor that started it.
bool inherits_lock(const std::filesystem::path& run);

/// An identifier that changes each time the lock is taken.
std::string start_id(const std::filesystem::path& run);

}  // namespace trainyard
