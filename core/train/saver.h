#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "checkpoint/snapshot.h"
#include "train/learner.h"
#include "train/reporter.h"

namespace trainyard {

/// Decides when a run's position needs a checkpoint, and writes it on a thread of its own. Every rank must make the
/// same calls, and gets the same results.
class Saver {
 public:
  /// Why a save failed, if one did. The state in memory and the earlier checkpoints are then unharmed, and no step may
  /// be taken until finish() has succeeded.
  using Failure = std::optional<std::string>;

  /// The first three must outlive it. `start` is the checkpoint that the learner stands at, if any.
  Saver(const Job& job, Learner& learner, Reporter& reporter, const std::optional<Checkpoint>& start);

  /// `facts` holds what a checkpoint would say of the step just taken: its losses, and what it ends.
  void note_step(const Checkpoint& facts);

  /// Whether the recipe wants a checkpoint here that is not yet begun, or one that failed is still to be written.
  [[nodiscard]] bool due() const { return (wanted_ && !begun_) || by_hand_ || (unwritten_ && !writing_.valid()); }

  /// The user wants this position saved, and kept from rotation.
  void note_manual_save() { by_hand_ = true; }

  /// Begins to save this position, unless that has been done. Waits for an earlier save, and for this one only where
  /// there is no room for a snapshot.
  Failure begin();
  /// Waits for the save under way, or tries a failed one again. Throws FinalError if its weights are not finite.
  Failure finish();
  /// Calls finish() if that will not have to wait for the disk.
  Failure collect();

  /// Removes the checkpoints that the recipe no longer keeps, without waiting for the next save.
  Failure rotate();

  /// The host's memory that snapshots have taken.
  [[nodiscard]] std::int64_t snapshot_bytes() const { return snapshot_.bytes(); }

 private:
  struct Save {
    Checkpoint checkpoint;
    Pieces pieces;
    double held_seconds = 0;
  };

  void start_writing();
  Failure finish_writing();
  [[nodiscard]] bool is_on_disk() const;
  /// Returns why it failed, if it did.
  std::optional<std::string> on_first_rank(const std::function<void()>& work) const;

  const Job& job_;
  const Mesh& mesh_;
  Learner& learner_;
  Reporter& reporter_;
  bool in_background_;
  double best_loss_;
  Checkpoint facts_;
  Recipe steps_recipe_;  ///< As it was for the last step, without the changes that came after.
  bool wanted_ = false;
  bool begun_;
  bool by_hand_ = false;
  std::optional<std::int64_t> saved_step_;  ///< Of the checkpoint that the run would go on from.

  Snapshot snapshot_;
  std::optional<Save> unwritten_;
  std::future<Json> writing_;  ///< Last, so that its thread ends before what it reads is destroyed.
};

/// For a setting of the form "every N steps", where 0 is never.
inline bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

}  // namespace trainyard
