#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/position.h"
#include "recipe/recipe.h"
#include "schedule/divergence.h"
#include "schedule/early_stopping.h"
#include "schedule/loss_scale.h"

// A run's checkpoints as folders and manifests. The tensors inside are the engine's business (checkpoint/).
// Whatever finds a checkpoint here claims it, and nothing removes a checkpoint while it is claimed.

namespace trainyard {

class File;

/// Raise it in a release that makes other samples than the last did from the same files and settings.
constexpr int kSampleRules = 2;

struct CheckpointFile {
  std::string name;
  std::int64_t bytes = 0;
  std::string checksum;
};

/// What manifest.json holds, and where.
struct Checkpoint {
  std::filesystem::path path;
  Position position;
  std::optional<LossScale> loss_scale;  ///< Under fp16.
  EarlyStopping early_stopping;
  LossWatch loss_watch;
  bool ends_epoch = false;
  bool ends_run = false;
  std::optional<double> train_loss;
  std::optional<double> validation_loss;  ///< Where validation ran at this very step.
  std::string data_fingerprint;
  int sample_rules = kSampleRules;
  std::string model_fingerprint;  ///< Of the frozen weights. Empty where there are none.
  std::int64_t ranks = 1;
  std::int64_t threads = 1;
  std::vector<CheckpointFile> files;
  std::string recipe_yaml;  ///< The recipe that its step was taken with.

  // From files beside the manifest, which never changes.
  bool pinned = false;
  bool starts_branch = false;
  bool manual = false;  ///< Saved by the `save` command.

  std::shared_ptr<const File> claim;  ///< Lasts as long as any copy does.

  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::vector<std::filesystem::path> file_paths() const;
};

/// The run's published checkpoints by rising step. Reads manifests only, and claims none.
std::vector<Checkpoint> list_checkpoints(const std::filesystem::path& run);

/// Claims one that was listed, and reads it anew. False if it has been removed since.
[[nodiscard]] bool claim_checkpoint(Checkpoint& checkpoint);

/// For a process that lives on after it has read the files. Ends the claim of every copy.
void release_checkpoint(const Checkpoint& checkpoint);

/// `from` is latest, best, epoch:N or step:N. Checks sizes and checksums; `latest` passes over damaged checkpoints and
/// names them in `notices`. Throws InputError, listing what there is, when none fits.
Checkpoint find_checkpoint(const std::filesystem::path& run, const std::string& from,
                           std::vector<std::string>& notices);

/// The same from the manifests alone.
Checkpoint name_checkpoint(const std::filesystem::path& run, const std::string& from);

/// As find_checkpoint() with `latest`, but empty if the run has none.
std::optional<Checkpoint> latest_checkpoint(const std::filesystem::path& run, std::vector<std::string>& notices);

/// Makes the hidden folder that the ranks write a save into. Every rank derives the same path.
std::filesystem::path checkpoint_draft(const std::filesystem::path& run, const Position& position);

/// How much of a save has been written, while there is such a folder.
std::optional<std::int64_t> draft_bytes(const std::filesystem::path& run);

/// Once every rank's file is synced: writes the manifest into the draft, renames it into place, and only then removes
/// the checkpoints that `settings` no longer keeps. Returns `checkpoint` with its path.
Checkpoint publish_checkpoint(const std::filesystem::path& run, Checkpoint checkpoint,
                              const CheckpointSettings& settings);

inline bool keeps_fewer(const CheckpointSettings& now, const CheckpointSettings& before) {
  return now.keep > 0 &&
         (before.keep == 0 || now.keep < before.keep || (before.keep_epoch_ends && !now.keep_epoch_ends));
}

/// Those that `settings` does not keep in a run that would go on from its checkpoint at `step`.
std::vector<Checkpoint> surplus_checkpoints(const std::filesystem::path& run, std::int64_t step,
                                            const CheckpointSettings& settings);
/// Removes them. One that is claimed stays until the next time.
void rotate_checkpoints(const std::filesystem::path& run, std::int64_t step, const CheckpointSettings& settings);

// Marks keep a checkpoint from rotation. These take one that is claimed.

/// Unpinning takes every mark away.
void set_pinned(const Checkpoint& checkpoint, bool pinned);
void mark_as_manual(const Checkpoint& checkpoint);
void mark_as_start_of(const std::filesystem::path& branch, const Checkpoint& checkpoint);

/// Gives `run` another run's checkpoint, by hard links where the file system allows and by copies otherwise.
void adopt_checkpoint(const std::filesystem::path& run, const Checkpoint& checkpoint);

/// Removes what unfinished saves left behind. No rank may be saving.
void remove_checkpoint_drafts(const std::filesystem::path& run);

}  // namespace trainyard
