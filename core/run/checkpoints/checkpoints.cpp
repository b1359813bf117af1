#include "run/checkpoints/checkpoints.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <ranges>

#include "base/error.h"
#include "base/files.h"
#include "run/checkpoints/checkpoint_index.h"
#include "run/checkpoints/manifest.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// The earliest of those with the lowest validation loss.
const Checkpoint* best_of(const std::vector<Checkpoint>& checkpoints) {
  const Checkpoint* best = nullptr;
  double lowest = INFINITY;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (const double loss = checkpoint.validation_loss.value_or(INFINITY); loss < lowest) {
      best = &checkpoint;
      lowest = loss;
    }
  }
  return best;
}

std::string epoch_name(const Checkpoint& checkpoint) {
  return checkpoint.ends_epoch ? fmt::format("epoch:{}", checkpoint.position.epoch) : "";
}

std::string describe_all(const std::vector<Checkpoint>& checkpoints) {
  std::vector<std::string> names;
  names.reserve(checkpoints.size());
  for (const Checkpoint& checkpoint : checkpoints) {
    names.push_back(step_name(checkpoint) + (checkpoint.ends_epoch ? " (" + epoch_name(checkpoint) + ")" : ""));
  }
  return names.empty() ? "The run has no checkpoint yet." : fmt::format("The run has {}.", fmt::join(names, ", "));
}

Checkpoint select(const fs::path& run, const std::vector<Checkpoint>& checkpoints, const std::string& from) {
  if (from == "best") {
    if (const Checkpoint* best = best_of(checkpoints)) return *best;
    throw FileError(run, "No checkpoint has a validation loss, so none is the best. " + describe_all(checkpoints));
  }
  if (!from.starts_with("step:") && !from.starts_with("epoch:")) {
    throw InputError(fmt::format("Cannot read \"{}\" as a checkpoint. Use latest, best, epoch:N or step:N.", from));
  }
  for (const Checkpoint& checkpoint : std::views::reverse(checkpoints)) {
    if (from == step_name(checkpoint) || from == epoch_name(checkpoint)) return checkpoint;
  }
  throw FileError(run, fmt::format("There is no checkpoint at {}. {}", from, describe_all(checkpoints)));
}

/// Renames the finished draft at checkpoint.path into place. One that it replaces stays listed until then.
fs::path move_into_place(const fs::path& run, const Checkpoint& checkpoint) {
  const fs::path shelf = checkpoint.path.parent_path();
  fs::path target = shelf / fmt::format("{}_epoch_{}_step_{}", run_path(run).filename().string(),
                                        checkpoint.position.epoch, checkpoint.position.step);
  const fs::path replaced = target.string() + ".replaced";
  if (fs::exists(target)) {
    if (fs::exists(replaced)) discard_replaced(replaced, target);
    fs::rename(target, replaced);
  }
  fs::rename(checkpoint.path, target);
  sync_folder(shelf);
  sync_folder(run);
  if (fs::exists(replaced)) discard_replaced(replaced, target);
  // The same step under the name that the run had before.
  for (const Checkpoint& other : scan_shelf(run).readable) {
    if (other.position.step == checkpoint.position.step && other.path != target) discard_replaced(other.path, target);
  }
  return target;
}

bool is_marked(const Checkpoint& checkpoint) {
  return checkpoint.pinned || checkpoint.starts_branch || checkpoint.manual;
}

/// An empty file, for which even a full disk has room.
void add_mark(const Checkpoint& checkpoint, const char* mark) {
  File::append(checkpoint.path / mark).close();
  sync_folder(checkpoint.path);
}

void link_or_copy(const fs::path& from, const fs::path& to) {
  std::error_code refused;
  fs::create_hard_link(from, to, refused);
  if (!refused) return;
  fs::copy_file(from, to);
  File::open(to).sync();
}

}  // namespace

std::int64_t Checkpoint::bytes() const {
  std::int64_t total = 0;
  for (const CheckpointFile& file : files) total += file.bytes;
  return total;
}

std::vector<fs::path> Checkpoint::file_paths() const {
  std::vector<fs::path> paths;
  paths.reserve(files.size());
  for (const CheckpointFile& file : files) paths.push_back(path / file.name);
  return paths;
}

std::vector<Checkpoint> list_checkpoints(const fs::path& run) {
  std::vector<Checkpoint> checkpoints = scan_shelf(run).readable;
  const auto repeats = std::ranges::unique(checkpoints, {}, [](const Checkpoint& one) { return one.position.step; });
  checkpoints.erase(repeats.begin(), repeats.end());
  return checkpoints;
}

std::optional<Checkpoint> latest_checkpoint(const fs::path& run, std::vector<std::string>& notices) {
  Shelf shelf = scan_shelf(run);
  if (shelf.newer) throw InputError(*shelf.newer);
  for (Checkpoint& checkpoint : std::views::reverse(shelf.readable)) {
    if (!claim_checkpoint(checkpoint)) return latest_checkpoint(run, notices);
    try {
      check_contents(checkpoint);
    } catch (const InputError& error) {
      shelf.damaged.emplace_back(error.what());
      continue;
    }
    for (const std::string& damage : shelf.damaged) {
      notices.push_back(fmt::format("{} The latest whole checkpoint is at step {}.", damage, checkpoint.position.step));
    }
    return checkpoint;
  }
  if (shelf.damaged.empty()) return std::nullopt;
  throw InputError(
      fmt::format("{} The run has no whole checkpoint. {}", shelf.damaged.front(), way_to_start_again(run)));
}

Checkpoint find_checkpoint(const fs::path& run, const std::string& from, std::vector<std::string>& notices) {
  if (from == "latest") {
    if (std::optional<Checkpoint> latest = latest_checkpoint(run, notices)) return std::move(*latest);
    throw FileError(run, describe_all({}));
  }
  Checkpoint checkpoint = name_checkpoint(run, from);
  check_contents(checkpoint);
  return checkpoint;
}

Checkpoint name_checkpoint(const fs::path& run, const std::string& from) {
  while (true) {
    const std::vector<Checkpoint> checkpoints = list_checkpoints(run);
    if (from == "latest" && checkpoints.empty()) throw FileError(run, describe_all({}));
    Checkpoint checkpoint = from == "latest" ? checkpoints.back() : select(run, checkpoints, from);
    if (claim_checkpoint(checkpoint)) return checkpoint;
  }
}

std::vector<Checkpoint> surplus_checkpoints(const fs::path& run, std::int64_t step,
                                            const CheckpointSettings& settings) {
  if (settings.keep == 0) return {};
  // Later steps exist only if the run went back past them, and must not push out the ones that it is making now.
  std::vector<Checkpoint> lineage = list_checkpoints(run);
  std::erase_if(lineage, [&](const Checkpoint& one) { return one.position.step > step; });
  const Checkpoint* best = best_of(lineage);
  // A run that has diverged needs one to go back to.
  const Checkpoint* last_sound = nullptr;
  for (const Checkpoint& checkpoint : lineage) {
    if (!checkpoint.loss_watch.has_diverged()) last_sound = &checkpoint;
  }
  std::vector<Checkpoint> surplus;
  for (const Checkpoint& checkpoint : lineage | std::views::reverse | std::views::drop(settings.keep)) {
    const bool is_milestone = checkpoint.ends_run || (checkpoint.ends_epoch && settings.keep_epoch_ends);
    if (!is_milestone && !is_marked(checkpoint) && &checkpoint != best && &checkpoint != last_sound) {
      surplus.push_back(checkpoint);
    }
  }
  return surplus;
}

void rotate_checkpoints(const fs::path& run, std::int64_t step, const CheckpointSettings& settings) {
  for (const Checkpoint& checkpoint : surplus_checkpoints(run, step, settings)) {
    remove_unclaimed(run, checkpoint, "rotation", is_marked);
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
  // Not checked: the other run may be someone else's, and the branch no longer depends on it.
  std::ofstream(checkpoint.path / kBranchMark, std::ios::app) << branch.string() << "\n";
}

fs::path checkpoint_draft(const fs::path& run, const Position& position) {
  fs::path draft = run_path(run) / run_files::kCheckpoints / fmt::format("{}{}", kDraftPrefix, position.step);
  fs::create_directories(draft);
  return draft;
}

std::optional<std::int64_t> draft_bytes(const fs::path& run) {
  std::error_code published;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCheckpoints, published)) {
    if (!entry.path().filename().string().starts_with(kDraftPrefix)) continue;
    std::int64_t bytes = 0;
    for (const auto& file : fs::directory_iterator(entry, published)) {
      const std::uintmax_t size = file.file_size(published);
      if (!published) bytes += static_cast<std::int64_t>(size);
    }
    return bytes;
  }
  return std::nullopt;
}

Checkpoint publish_checkpoint(const fs::path& run, Checkpoint checkpoint, const CheckpointSettings& settings) {
  checkpoint.path = checkpoint_draft(run, checkpoint.position);
  check_sizes(checkpoint);
  // After a power cut, these reach at least as far as the checkpoint that the run goes on from.
  for (const char* log : {run_files::kMetrics, run_files::kSamples}) {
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
  // One that cannot be removed takes room, but does no harm.
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(run / run_files::kCheckpoints, ignored)) {
    if (entry.path().filename().string().starts_with(kDraftPrefix)) fs::remove_all(entry.path(), ignored);
  }
}

}  // namespace trainyard
