#include "run/checkpoints/maintenance.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/stopwatch.h"
#include "run/checkpoints/checkpoint_index.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

bool looks_damaged(const Checkpoint& checkpoint) { return find_damage(checkpoint, IntegrityCheck::kSizes).has_value(); }

void require_unpinned(const fs::path& run, const Checkpoint& checkpoint) {
  if (!checkpoint.pinned && !checkpoint.starts_branch) return;
  throw FileError(checkpoint.path,
                  fmt::format("{}. `trainyard unpin {} --from {}` allows deleting it.",
                              checkpoint.pinned ? "This checkpoint is pinned" : "A branch starts from this checkpoint",
                              shell_quote(run), step_name(checkpoint)));
}

void remove_when_unlocked(const fs::path& run, const Checkpoint& checkpoint) {
  using namespace std::chrono_literals;
  const auto is_wanted = [&](const Checkpoint& marked) {
    require_unpinned(run, marked);
    return false;
  };
  for (const auto deadline = Clock::now() + 5s; !remove_unless_locked(run, checkpoint, "delete", is_wanted);) {
    if (Clock::now() > deadline) {
      throw FileError(checkpoint.path,
                      "Another command is reading this checkpoint, or its manifest is write-protected. "
                      "Try again when that command has ended.");
    }
    std::this_thread::sleep_for(20ms);
  }
}

}  // namespace

std::optional<std::string> find_damage(const Checkpoint& checkpoint, IntegrityCheck check,
                                       const ProgressSink& progress) {
  try {
    if (check == IntegrityCheck::kChecksums) {
      verify_checksums(checkpoint, progress);
    } else {
      verify_sizes(checkpoint);
    }
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

std::vector<std::string> unreadable_checkpoints(const fs::path& run) {
  CheckpointIndex index = read_checkpoint_index(run);
  if (index.newer) index.damaged.push_back(*index.newer);
  return std::move(index.damaged);
}

void delete_checkpoint(const fs::path& run, const Checkpoint& checkpoint) {
  require_unpinned(run, checkpoint);
  const auto is_successor = [&](const Checkpoint& other) {
    if (other.position.step <= checkpoint.position.step) return false;
    // If `other` is gone, rotation has replaced it with an even later checkpoint.
    Checkpoint later = other;
    return !lock_checkpoint(later) || !looks_damaged(later);
  };
  const std::vector<Checkpoint> all = read_checkpoint_index(run).readable;
  if (const RunState state = read_status(run).state;
      needs_latest_checkpoint(state) && !looks_damaged(checkpoint) && std::ranges::none_of(all, is_successor)) {
    throw FileError(checkpoint.path, fmt::format("The run is {}, and this is the checkpoint that it would resume from. "
                                                 "Stop the run first, or wait for its next save.",
                                                 to_string(state)));
  }
  unlock_checkpoint(checkpoint);
  // Also removes any duplicate left by a crash, which would otherwise reappear in the list.
  for (const Checkpoint& one : all) {
    if (one.position.step == checkpoint.position.step) remove_when_unlocked(run, one);
  }
  sync_folder(checkpoint.path.parent_path());
}

}  // namespace trainyard
