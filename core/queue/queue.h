#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "launch/prepare/launch.h"
#include "queue/scheduling.h"

// The user's queue: a list of run folders in $XDG_STATE_HOME/trainyard/queue.json. Each run's own status says whether
// it is waiting or training. A run leaves the list when it has ended.

namespace trainyard {

struct QueueEntry {
  std::filesystem::path run;
  Resources resources;
  std::int64_t starts_left = 1;  ///< Extra starts let a run continue after a reboot.

  bool operator==(const QueueEntry&) const = default;
};

using Queue = std::vector<QueueEntry>;

/// Whether the queue should start the run: it is queued, or it has starts left and was interrupted or stopped by a
/// signal, as in a reboot.
bool is_waiting(const QueueEntry& entry, const RunStatus& status);

/// Removes the runs that have ended, applies `edit`, and stores and returns the queue, all under a lock.
Queue edit_queue(const std::function<void(Queue&)>& edit = {});

/// Appends the run to the queue.
void add_to_queue(PreparedRun run);

/// `place` counts from 1. This and remove_from_queue() throw InputError for a run that is not in the queue.
void move_in_queue(const std::filesystem::path& run, std::int64_t place);
/// A waiting run becomes stopped, and a live run keeps training. The run folder is kept.
void remove_from_queue(const std::filesystem::path& run);

/// The resources that a resolved recipe needs. A CPU run claims `threads` cores per rank, or else all cores.
Resources resources_of(const Recipe& recipe, std::optional<std::int64_t> threads);

}  // namespace trainyard
