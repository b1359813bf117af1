#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints.h"

// RUN/checkpoints as it lies on the disk: what checkpoints.h and checkpoint_care.h are both built on.

namespace trainyard {

constexpr const char* kDraftPrefix = ".draft_";
constexpr const char* kPinMark = "pinned";
constexpr const char* kBranchMark = "branches";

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

/// It vanishes whole: a crash in the middle leaves a draft, not a damaged checkpoint. A user may delete a checkpoint
/// just as the run does, so each has a `suffix` of its own, and either may come second.
void discard_checkpoint(const std::filesystem::path& folder, const char* suffix = "");

}  // namespace trainyard
