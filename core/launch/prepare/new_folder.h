#pragma once

#include <filesystem>
#include <optional>

#include "run/run_lock.h"

namespace trainyard {

/// A locked folder that is being made into a run. Until its recipe is written, the folder stays available to another
/// launch, however this launch ends.
class NewFolder {
 public:
  /// Throws InputError unless `folder` is free.
  explicit NewFolder(std::filesystem::path folder);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

  /// Takes the first free folder of `run`-2, `run`-3, ... Safe when several processes call it at once.
  static NewFolder beside(const std::filesystem::path& run);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Call this once the recipe is written. Hands over the folder's lock.
  RunLock finish();

 private:
  std::filesystem::path path_;
  std::optional<RunLock> lock_;
};

}  // namespace trainyard
