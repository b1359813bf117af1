#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"

namespace trainyard {

/// Throws FileError unless a folder can be renamed to `target`.
void require_free_folder(const fs::path& target);
/// Throws FileError if `target` exists.
void require_free_file(const fs::path& target);

/// A hidden folder next to an export's target, where the export is written before being renamed into place. The
/// destructor removes it. One left by a killed process is reused by the next export to the same target.
class StagingFolder {
 public:
  /// Throws FileError if the disk lacks room for `bytes`, or another export is writing to `target`.
  StagingFolder(const fs::path& target, std::int64_t bytes);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Atomically renames the folder to the target. Returns its files.
  std::vector<fs::path> publish_folder();
  /// Moves the small file `companion` into place, and then the file with the target's name. If the companion's name is
  /// taken by different content, it becomes STEM.companion. Returns both paths.
  std::vector<fs::path> publish_file(const std::string& companion);

 private:
  fs::path target_;
  fs::path root_;  ///< Holds the lock and the folder.
  fs::path folder_;
  File lock_;
};

}  // namespace trainyard
