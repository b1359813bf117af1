#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"
#include "run/records.h"

// What a user does to checkpoints by hand: checking them and deleting them.

namespace trainyard {

enum class Scrutiny : std::uint8_t { kSizes, kChecksums };

/// What is wrong with the checkpoint's files, if anything. Checksums read every byte.
std::optional<std::string> find_damage(const Checkpoint& checkpoint, Scrutiny scrutiny,
                                       const ProgressSink& progress = {});

/// For each folder that list_checkpoints() passes over, why its manifest cannot be read.
std::vector<std::string> unreadable_checkpoints(const std::filesystem::path& run);

/// Whether a run in this state will go on from its latest checkpoint without being asked.
inline bool needs_latest_checkpoint(RunState state) {
  return is_live(state) || state == RunState::kSuspended || state == RunState::kQueued;
}

/// It vanishes whole, even in a crash. Throws InputError for one that is pinned, starts a branch, is the last good
/// one of a run that needs it, or stays claimed by another process for some seconds.
void delete_checkpoint(const std::filesystem::path& run, const Checkpoint& checkpoint);

}  // namespace trainyard
