#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "launch/prepare/launch.h"
#include "queue/scheduling.h"

// The user's queue: a list of run folders in $XDG_STATE_HOME/trainyard/queue.json. Each run's own status says whether
// it waits or trains, and it leaves the list when it has ended.

namespace trainyard {

struct QueueEntry {
  std::filesystem::path run;
  Share share;
  std::int64_t starts_left = 1;  ///< More than one, for a run that a reboot interrupts.

  bool operator==(const QueueEntry&) const = default;
};

using Queue = std::vector<QueueEntry>;

/// Whether the run is queued, or a reboot may have cut it off: with a warning, or without.
bool waits_for_turn(const QueueEntry& entry, const RunStatus& status);

/// Drops the runs that have ended, lets `edit` change the rest, and stores and returns them, all under a lock.
Queue edit_queue(const std::function<void(Queue&)>& edit = {});

/// Puts the run at the end.
void add_to_queue(PreparedRun run);

/// `place` counts from 1. These throw InputError for a run that is not in the queue.
void move_in_queue(const std::filesystem::path& run, std::int64_t place);
/// A waiting run becomes stopped, and a live one trains on. The folder stays.
void remove_from_queue(const std::filesystem::path& run);

/// What a resolved recipe takes, with `threads` for each rank on the CPU, or else all of it.
Share share_of(const Recipe& recipe, std::optional<std::int64_t> threads);

}  // namespace trainyard
