#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/position.h"
#include "recipe/recipe.h"
#include "schedule/divergence.h"
#include "schedule/early_stopping.h"
#include "schedule/loss_scale.h"
#include "schedule/tied_groups.h"

// Listing and finding a run's checkpoints by their manifests. core/checkpoint reads and writes the tensors. Finding a
// checkpoint takes a shared lock on it, and a locked checkpoint is never removed.

namespace trainyard {

class File;

/// Increase this in any release that produces different samples from the same files and settings.
constexpr int kSampleRules = 2;

struct CheckpointFile {
  std::string name;
  std::int64_t bytes = 0;
  std::string checksum;
};

/// A checkpoint's path and the contents of its manifest.json.
struct Checkpoint {
  std::filesystem::path path;
  Position position;
  std::optional<LossScale> loss_scale;  ///< Only in fp16 training.
  EarlyStopping early_stopping;
  DivergenceDetector divergence_detector;
  TiedGroups tied_groups;
  bool ends_epoch = false;
  bool ends_run = false;
  std::optional<double> train_loss;
  std::optional<double> validation_loss;  ///< Set if validation ran at this step.
  /// Set if validation ran at this step and eval.best is not the loss. NaN if the score could not be computed.
  std::optional<NamedValue> validation_score;
  std::string data_fingerprint;
  int sample_rules = kSampleRules;
  std::string model_fingerprint;  ///< Of the frozen weights. Empty if there are none.
  std::int64_t ranks = 1;
  std::int64_t threads = 1;
  std::vector<CheckpointFile> files;
  std::string recipe_yaml;  ///< The recipe in effect at this step.

  // From marker files, since the manifest is immutable.
  bool pinned = false;
  bool starts_branch = false;
  bool manual = false;  ///< Saved by the `save` command.

  std::shared_ptr<const File> read_lock;  ///< Held until the last copy of this Checkpoint is destroyed.

  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::vector<std::filesystem::path> file_paths() const;
};

/// Returns the run's published checkpoints, sorted by step. Reads only manifests, and locks nothing.
std::vector<Checkpoint> list_checkpoints(const std::filesystem::path& run);

/// Returns the checkpoint with the best value of the metric that the last validated one was scored by. Ties go to the
/// lower validation loss, and then to the earlier checkpoint. Null if none has a validation loss.
const Checkpoint* best_checkpoint(std::span<const Checkpoint> checkpoints);

/// Locks a listed checkpoint and reads it again. Returns false if it has since been removed.
[[nodiscard]] bool lock_checkpoint(Checkpoint& checkpoint);

/// Releases the lock for every copy. For a process that keeps running after it has read the files.
void unlock_checkpoint(const Checkpoint& checkpoint);

/// `from` is latest, best, epoch:N or step:N. Verifies sizes and checksums; `latest` skips damaged checkpoints and
/// reports them in `notices`. Throws InputError, listing the available checkpoints, if none matches.
Checkpoint find_checkpoint(const std::filesystem::path& run, const std::string& from,
                           std::vector<std::string>& notices);

/// Like find_checkpoint(), but reads only manifests.
Checkpoint find_checkpoint_unverified(const std::filesystem::path& run, const std::string& from);

/// Like find_checkpoint() with `latest`, but returns nothing if the run has no checkpoint.
std::optional<Checkpoint> latest_checkpoint(const std::filesystem::path& run, std::vector<std::string>& notices);

}  // namespace trainyard
