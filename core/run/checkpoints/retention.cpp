#include "run/checkpoints/retention.h"

#include <fstream>
#include <ranges>

#include "base/files.h"
#include "run/checkpoints/checkpoint_index.h"

namespace trainyard {
namespace {

bool is_marked(const Checkpoint& checkpoint) {
  return checkpoint.pinned || checkpoint.starts_branch || checkpoint.manual;
}

/// A marker is an empty file, so it can be created even on a full disk.
void add_mark(const Checkpoint& checkpoint, const char* mark) {
  File::append(checkpoint.path / mark).close();
  sync_folder(checkpoint.path);
}

}  // namespace

std::vector<Checkpoint> surplus_checkpoints(const fs::path& run, std::int64_t step,
                                            const CheckpointSettings& settings) {
  if (settings.keep == 0) return {};
  // Later steps exist only if the run was rewound, and must not rotate out the checkpoints that it is saving now.
  std::vector<Checkpoint> lineage = list_checkpoints(run);
  std::erase_if(lineage, [&](const Checkpoint& one) { return one.position.step > step; });
  const Checkpoint* best = best_checkpoint(lineage);
  // A diverged run needs an earlier checkpoint to go back to.
  const Checkpoint* last_before_divergence = nullptr;
  for (const Checkpoint& checkpoint : lineage) {
    if (!checkpoint.divergence_detector.has_diverged()) last_before_divergence = &checkpoint;
  }
  std::vector<Checkpoint> surplus;
  for (const Checkpoint& checkpoint : lineage | std::views::reverse | std::views::drop(settings.keep)) {
    const bool is_milestone = checkpoint.ends_run || (checkpoint.ends_epoch && settings.keep_epoch_ends);
    if (!is_milestone && !is_marked(checkpoint) && &checkpoint != best && &checkpoint != last_before_divergence) {
      surplus.push_back(checkpoint);
    }
  }
  return surplus;
}

void rotate_checkpoints(const fs::path& run, std::int64_t step, const CheckpointSettings& settings) {
  for (const Checkpoint& checkpoint : surplus_checkpoints(run, step, settings)) {
    remove_unless_locked(run, checkpoint, "rotation", is_marked);
  }
}

void set_pinned(const Checkpoint& checkpoint, bool pinned) {
  if (pinned) {
    add_mark(checkpoint, kPinMark);
  } else {
    for (const char* mark : kMarks) fs::remove(checkpoint.path / mark);
  }
}

void mark_as_manual(const Checkpoint& checkpoint) { add_mark(checkpoint, kManualMark); }

void mark_as_start_of(const fs::path& branch, const Checkpoint& checkpoint) {
  // Errors are ignored: the parent run may be another user's, and the branch no longer depends on it.
  std::ofstream(checkpoint.path / kBranchMark, std::ios::app) << branch.string() << "\n";
}

}  // namespace trainyard
