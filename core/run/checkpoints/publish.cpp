#include "run/checkpoints/publish.h"

#include <fmt/format.h>

#include "base/files.h"
#include "run/checkpoints/checkpoint_index.h"
#include "run/checkpoints/manifest.h"
#include "run/checkpoints/retention.h"
#include "run/copy_files.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// Renames the finished draft at checkpoint.path into place. A checkpoint that it replaces stays listed until then.
fs::path move_into_place(const fs::path& run, const Checkpoint& checkpoint) {
  const fs::path parent = checkpoint.path.parent_path();
  fs::path target = parent / fmt::format("{}_epoch_{}_step_{}", run_path(run).filename().string(),
                                         checkpoint.position.epoch, checkpoint.position.step);
  const fs::path replaced = target.string() + ".replaced";
  if (fs::exists(target)) {
    if (fs::exists(replaced)) discard_replaced(replaced, target);
    fs::rename(target, replaced);
  }
  fs::rename(checkpoint.path, target);
  sync_folder(parent);
  sync_folder(run);
  if (fs::exists(replaced)) discard_replaced(replaced, target);
  // If the run was renamed, the same step may also exist under the old name.
  for (const Checkpoint& other : read_checkpoint_index(run).readable) {
    if (other.position.step == checkpoint.position.step && other.path != target) discard_replaced(other.path, target);
  }
  return target;
}

}  // namespace

fs::path checkpoint_draft(const fs::path& run, const Position& position) {
  fs::path draft = run_path(run) / run_files::kCheckpoints / fmt::format("{}{}", kDraftPrefix, position.step);
  fs::create_directories(draft);
  return draft;
}

std::optional<std::int64_t> draft_bytes(const fs::path& run) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCheckpoints, error)) {
    if (!entry.path().filename().string().starts_with(kDraftPrefix)) continue;
    std::int64_t bytes = 0;
    for (const auto& file : fs::directory_iterator(entry, error)) {
      const std::uintmax_t size = file.file_size(error);
      if (!error) bytes += static_cast<std::int64_t>(size);
    }
    return bytes;
  }
  return std::nullopt;
}

Checkpoint publish_checkpoint(const fs::path& run, Checkpoint checkpoint, const CheckpointSettings& settings) {
  checkpoint.path = checkpoint_draft(run, checkpoint.position);
  verify_sizes(checkpoint);
  // Syncs the logs first, so that after a power cut they reach at least as far as the checkpoint.
  for (const char* log : {run_files::kMetrics, run_files::kSamples, run_files::kGroups, run_files::kReference}) {
    if (fs::exists(run / log)) File::open(run / log).sync();
  }
  write_manifest(checkpoint.path, checkpoint);
  checkpoint.path = move_into_place(run, checkpoint);
  rotate_checkpoints(run, checkpoint.position.step, settings);
  return checkpoint;
}

void adopt_checkpoint(const fs::path& run, const Checkpoint& checkpoint) {
  Checkpoint adopted = checkpoint;
  adopted.path = checkpoint_draft(run, checkpoint.position);
  for (const CheckpointFile& file : checkpoint.files) {
    link_or_copy(checkpoint.path / file.name, adopted.path / file.name);
  }
  write_manifest(adopted.path, adopted);
  move_into_place(run, adopted);
}

void remove_checkpoint_drafts(const fs::path& run) {
  // A draft that cannot be removed only wastes disk space.
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCheckpoints, ignored)) {
    if (entry.path().filename().string().starts_with(kDraftPrefix)) fs::remove_all(entry.path(), ignored);
  }
}

}  // namespace trainyard
