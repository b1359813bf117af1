#pragma once

#include <filesystem>
#include <optional>

#include "run/run_lock.h"

namespace trainyard {

/// A folder on its way to being a run. Until its recipe is written it stays free for another launch, however this one
/// ends.
class NewFolder {
 public:
  /// Throws InputError unless `folder` is free.
  explicit NewFolder(std::filesystem::path folder);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder();

  /// The first after `run` that is free, also where several processes ask at once.
  static NewFolder beside(const std::filesystem::path& run);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Once it holds a run.
  RunLock finish();

 private:
  std::filesystem::path path_;
  std::optional<RunLock> lock_;
};

}  // namespace trainyard
