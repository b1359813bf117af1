#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"

// Low-level access to RUN/checkpoints, shared by the other files of this folder: scanning, verifying and removing.

namespace trainyard {

constexpr const char* kDraftPrefix = ".draft_";
// Marker files beside a manifest.
constexpr const char* kPinMark = "pinned";
constexpr const char* kBranchMark = "branches";
constexpr const char* kManualMark = "manual";
inline constexpr std::array kMarks = {kPinMark, kBranchMark, kManualMark};

struct CheckpointIndex {
  std::vector<Checkpoint> readable;  ///< Sorted by step. A crash during a replacement can leave a step twice.
  std::vector<std::string> damaged;  ///< An error for each folder whose manifest cannot be read.
  std::optional<std::string> newer;  ///< An error if a manifest has a newer format than this version reads.
};

/// Reads manifests only.
CheckpointIndex read_checkpoint_index(const std::filesystem::path& run);

// These throw FileError for a file that does not match the manifest.
void verify_sizes(const Checkpoint& checkpoint);
void verify_checksums(const Checkpoint& checkpoint, const ProgressSink& progress = {});

/// "step:200"
std::string step_name(const Checkpoint& checkpoint);

/// Removes the checkpoint and logs a `removed` event with `reason`. Returns false if the checkpoint is locked.
/// `is_wanted` is called under the exclusive lock with the current markers, and can veto the removal. Removal is
/// atomic: a crash leaves a draft, not a damaged checkpoint.
bool remove_unless_locked(const std::filesystem::path& run, const Checkpoint& checkpoint, const char* reason,
                          const std::function<bool(const Checkpoint&)>& is_wanted);

/// Removes a checkpoint whose step was saved again at `successor`, and moves its markers there.
void discard_replaced(const std::filesystem::path& folder, const std::filesystem::path& successor);

}  // namespace trainyard
