#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "run/checkpoints/checkpoints.h"

// Adding a checkpoint to a run atomically: it is written into a hidden draft folder, which is then renamed.

namespace trainyard {

/// Creates and returns the draft folder that the ranks write into. Every rank derives the same path.
std::filesystem::path checkpoint_draft(const std::filesystem::path& run, const Position& position);

/// Returns the bytes written so far by the save in progress, if there is one.
std::optional<std::int64_t> draft_bytes(const std::filesystem::path& run);

/// Writes the manifest into the draft, renames the draft into place, and only then rotates out older checkpoints.
/// Every rank's file must already be synced. Returns `checkpoint` with its final path.
Checkpoint publish_checkpoint(const std::filesystem::path& run, Checkpoint checkpoint,
                              const CheckpointSettings& settings);

/// Adds another run's checkpoint to `run`, with hard links where the file system allows and copies otherwise.
void adopt_checkpoint(const std::filesystem::path& run, const Checkpoint& checkpoint);

/// Removes the drafts of unfinished saves. No rank may be saving.
void remove_checkpoint_drafts(const std::filesystem::path& run);

}  // namespace trainyard
