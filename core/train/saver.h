#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "train/learner.h"
#include "train/reporter.h"

namespace trainyard {

/// Decides when a run's position needs a checkpoint, and writes it. Every rank must make the same calls, and gets the
/// same results.
class Saver {
 public:
  /// All three must outlive it. `resumed`: the learner stands at a checkpoint.
  Saver(const Job& job, Learner& learner, Reporter& reporter, bool resumed);

  /// `facts` holds what a checkpoint would say of the step just taken: its losses, and what it ends.
  void note_step(const Checkpoint& facts);

  /// Whether the recipe wants a checkpoint here that is not yet written.
  [[nodiscard]] bool due() const { return wanted_ && !saved_; }

  /// Does nothing if this position is saved. Returns why it failed, if it did; the state in memory and the earlier
  /// checkpoints are then unharmed.
  std::optional<std::string> save();

 private:
  void write();
  /// Runs `part` on every rank and returns their results. If it fails on any, all throw.
  std::vector<Json> together(const std::function<Json()>& part) const;

  const Job& job_;
  const Mesh& mesh_;
  Learner& learner_;
  Reporter& reporter_;
  Checkpoint facts_;
  double best_loss_;
  bool wanted_ = false;
  bool saved_;
};

/// For a setting of the form "every N steps", where 0 is never.
inline bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

}  // namespace trainyard
