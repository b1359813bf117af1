#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"

// RUN/checkpoints as it lies on the disk: what checkpoints.h and checkpoint_care.h are both built on.

namespace trainyard {

constexpr const char* kDraftPrefix = ".draft_";
constexpr const char* kPinMark = "pinned";
constexpr const char* kBranchMark = "branches";
constexpr const char* kManualMark = "manual";
inline constexpr std::array kMarks = {kPinMark, kBranchMark, kManualMark};

struct Shelf {
  std::vector<Checkpoint> readable;  ///< By rising step. A crash while one is being replaced leaves its step twice.
  std::vector<std::string> damaged;  ///< Why the other folders' manifests cannot be read.
  std::optional<std::string> newer;
};

/// Reads manifests only.
Shelf scan_shelf(const std::filesystem::path& run);

// These throw FileError for a file that is not as the manifest lists it.
void check_sizes(const Checkpoint& checkpoint);
void check_contents(const Checkpoint& checkpoint, const ProgressSink& progress = {});

/// "step:200"
std::string step_name(const Checkpoint& checkpoint);

/// Removes the checkpoint and records a `removed` event with the `reason`, unless it is claimed: then returns false.
/// `is_wanted` sees its marks when none can be added any more, and may still spare it. It vanishes whole: a crash in
/// the middle leaves a draft, not a damaged checkpoint.
bool remove_unclaimed(const std::filesystem::path& run, const Checkpoint& checkpoint, const char* reason,
                      const std::function<bool(const Checkpoint&)>& is_wanted);

/// Removes a folder whose step was saved again, at `successor`, which takes over its marks.
void discard_replaced(const std::filesystem::path& folder, const std::filesystem::path& successor);

}  // namespace trainyard
