#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "run/checkpoints/checkpoints.h"

// Which checkpoints a run keeps: rotation by checkpoint.keep, and the marker files that exempt a checkpoint from it.

namespace trainyard {

/// Whether changing the settings from `before` to `now` may remove checkpoints.
inline bool keeps_fewer(const CheckpointSettings& now, const CheckpointSettings& before) {
  return now.keep > 0 &&
         (before.keep == 0 || now.keep < before.keep || (before.keep_epoch_ends && !now.keep_epoch_ends));
}

/// Returns the checkpoints that rotation would remove from a run that continues from its checkpoint at `step`.
std::vector<Checkpoint> surplus_checkpoints(const std::filesystem::path& run, std::int64_t step,
                                            const CheckpointSettings& settings);
/// Removes the surplus checkpoints. A locked checkpoint stays until the next rotation.
void rotate_checkpoints(const std::filesystem::path& run, std::int64_t step, const CheckpointSettings& settings);

// These add or remove marker files. The checkpoint must be locked.

/// Unpinning removes every marker, not only the pin.
void set_pinned(const Checkpoint& checkpoint, bool pinned);
void mark_as_manual(const Checkpoint& checkpoint);
void mark_as_start_of(const std::filesystem::path& branch, const Checkpoint& checkpoint);

}  // namespace trainyard
