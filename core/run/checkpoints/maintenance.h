#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"
#include "run/records.h"

// The user's manual operations on checkpoints: verifying and deleting.

namespace trainyard {

enum class IntegrityCheck : std::uint8_t { kSizes, kChecksums };

/// Returns an error if the checkpoint's files are damaged. kChecksums reads every byte.
std::optional<std::string> find_damage(const Checkpoint& checkpoint, IntegrityCheck check,
                                       const ProgressSink& progress = {});

/// Returns an error for each folder that list_checkpoints() skips because its manifest is unreadable.
std::vector<std::string> unreadable_checkpoints(const std::filesystem::path& run);

/// Whether a run in this state may resume from its latest checkpoint automatically.
inline bool needs_latest_checkpoint(RunState state) {
  return is_live(state) || state == RunState::kSuspended || state == RunState::kQueued;
}

/// Deletes a checkpoint atomically. Throws InputError if it is pinned, starts a branch, is the last intact checkpoint
/// of a run that needs one, or stays locked by another process for several seconds.
void delete_checkpoint(const std::filesystem::path& run, const Checkpoint& checkpoint);

}  // namespace trainyard
