#include "run/checkpoint_care.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"
#include "run/checkpoint_shelf.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

bool looks_damaged(const Checkpoint& checkpoint) { return find_damage(checkpoint, Scrutiny::kSizes).has_value(); }

}  // namespace

std::optional<std::string> find_damage(const Checkpoint& checkpoint, Scrutiny scrutiny, const ProgressSink& progress) {
  try {
    if (scrutiny == Scrutiny::kChecksums) {
      check_contents(checkpoint, progress);
    } else {
      check_sizes(checkpoint);
    }
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

std::vector<std::string> unreadable_checkpoints(const fs::path& run) {
  Shelf shelf = scan_shelf(run);
  if (shelf.newer) shelf.damaged.push_back(*shelf.newer);
  return std::move(shelf.damaged);
}

void delete_checkpoint(const fs::path& run, const Checkpoint& checkpoint) {
  if (checkpoint.pinned || checkpoint.starts_branch) {
    throw FileError(checkpoint.path, fmt::format("{}. `trainyard unpin {} --from {}` lets it go.",
                                                 checkpoint.pinned ? "This checkpoint is pinned"
                                                                   : "A branch starts from this checkpoint",
                                                 shell_word(run), step_name(checkpoint)));
  }
  const auto is_successor = [&](const Checkpoint& other) {
    return other.position.step > checkpoint.position.step && !looks_damaged(other);
  };
  const std::vector<Checkpoint> all = scan_shelf(run).readable;
  if (const RunState state = read_status(run).state;
      needs_latest_checkpoint(state) && !looks_damaged(checkpoint) && std::ranges::none_of(all, is_successor)) {
    throw FileError(checkpoint.path, fmt::format("The run is {}, and this is the checkpoint that it would go on from. "
                                                 "Stop the run first, or wait for its next save.",
                                                 to_string(state)));
  }
  // With the twin that a crash may have left, which would take its place in the list.
  for (const Checkpoint& one : all) {
    if (one.position.step == checkpoint.position.step) discard_checkpoint(one.path, ".deleted");
  }
  sync_folder(checkpoint.path.parent_path());
}

}  // namespace trainyard
