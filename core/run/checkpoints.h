#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/position.h"
#include "plan/early_stopping.h"
#include "plan/loss_scale.h"
#include "recipe/recipe.h"

// A run's checkpoints as folders and manifests. The tensors inside are the engine's business (checkpoint/).

namespace trainyard {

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
  bool ends_epoch = false;
  bool ends_run = false;
  std::optional<double> train_loss;
  std::optional<double> validation_loss;  ///< Where validation ran at this very step.
  std::string data_fingerprint;
  std::string model_fingerprint;  ///< Of the frozen weights. Empty where there are none.
  std::int64_t ranks = 1;
  std::int64_t threads = 1;
  std::vector<CheckpointFile> files;
  std::string recipe_yaml;  ///< The recipe that its step was taken with.

  // From files beside the manifest, which never changes.
  bool pinned = false;
  bool starts_branch = false;

  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::vector<std::filesystem::path> file_paths() const;
};

/// The run's published checkpoints by rising step. Reads manifests only.
std::vector<Checkpoint> list_checkpoints(const std::filesystem::path& run);

/// `from` is latest, best, epoch:N or step:N. Checks sizes and checksums; `latest` passes over damaged checkpoints and
/// names them in `notices`. Throws InputError, listing what there is, when none fits.
Checkpoint find_checkpoint(const std::filesystem::path& run, const std::string& from,
                           std::vector<std::string>& notices);

/// The same from the manifests alone.
Checkpoint name_checkpoint(const std::filesystem::path& run, const std::string& from);

/// As find_checkpoint() with `latest`, but empty if the run never saved.
std::optional<Checkpoint> latest_checkpoint(const std::filesystem::path& run, std::vector<std::string>& notices);

/// Makes the hidden folder that the ranks write a save into. Every rank derives the same path.
std::filesystem::path checkpoint_draft(const std::filesystem::path& run, const Position& position);

/// How much of a save has been written, while there is such a folder.
std::optional<std::int64_t> draft_bytes(const std::filesystem::path& run);

/// Once every rank's file is synced: writes the manifest into the draft, renames it into place, and only then removes
/// the checkpoints that `settings` no longer keeps. Returns `checkpoint` with its path.
Checkpoint publish_checkpoint(const std::filesystem::path& run, Checkpoint checkpoint,
                              const CheckpointSettings& settings);

/// Keeps the checkpoint from being removed, or lets it go again, even if a branch starts from it.
void set_pinned(const Checkpoint& checkpoint, bool pinned);

/// Gives `run` another run's checkpoint, by hard links where the file system allows and by copies otherwise. The other
/// run then keeps it.
void adopt_checkpoint(const std::filesystem::path& run, const Checkpoint& checkpoint);

/// Removes what unfinished saves left behind. No rank may be saving.
void remove_checkpoint_drafts(const std::filesystem::path& run);

}  // namespace trainyard
