#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"

namespace trainyard {

/// Throws FileError unless a folder can be renamed to `target`.
void require_free_folder(const fs::path& target);
/// Throws FileError if anything is there.
void require_free_file(const fs::path& target);

/// A hidden folder beside an export's target, where the export is written before it is moved into place. It goes with
/// this object. One that a killed process left is taken over by the next export to the same target.
class ExportDraft {
 public:
  /// Throws FileError if the disk lacks room for `bytes`, or another export is writing to `target`.
  ExportDraft(const fs::path& target, std::int64_t bytes);
  ExportDraft(const ExportDraft&) = delete;
  ExportDraft& operator=(const ExportDraft&) = delete;
  ~ExportDraft();

  [[nodiscard]] const fs::path& folder() const { return folder_; }

  /// Makes the folder the target, in one step. Returns its files.
  std::vector<fs::path> publish_folder();
  /// Moves the folder's file of the target's name into place, and before it the small `companion`. Where that name is
  /// taken by other content, the companion becomes STEM.companion. Returns both.
  std::vector<fs::path> publish_file(const std::string& companion);

 private:
  fs::path target_;
  fs::path home_;  ///< Holds the lock and the folder.
  fs::path folder_;
  File lock_;
};

}  // namespace trainyard
