#pragma once

#include <optional>
#include <string>

#include "data/step_stream.h"
#include "optim/optimizer.h"
#include "parallel/executor.h"
#include "plan/job.h"
#include "run/checkpoints.h"
#include "run/records.h"

namespace trainyard {

/// A job's model and optimizer on one rank, and the arithmetic of a run. Every rank must make the same calls, and gets
/// the same results.
class Learner {
 public:
  /// Starts from the checkpoint, or else from the recipe's model. `job` and `mesh` must outlive it.
  Learner(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint);

  [[nodiscard]] const Position& position() const { return position_; }
  [[nodiscard]] Executor& executor() { return executor_; }
  [[nodiscard]] const std::string& frozen_weights() const { return frozen_weights_; }
  /// Rank 0's, since ranks on unlike machines could plan differently.
  [[nodiscard]] const PackingLimits& packing() const { return packing_; }

  /// Under fp16.
  [[nodiscard]] const std::optional<LossScale>& loss_scale() const { return loss_scale_; }

  /// Leaves the step's gradient in the chunks, times the row's loss scale. If it is not finite the row says `skipped`.
  MetricsRow measure(const Step& step);
  /// Moves past the step that was just measured, and updates the weights unless it was skipped.
  void apply(const Step& step, const MetricsRow& row, double rate);
  /// Both of those, timed.
  MetricsRow train(const Step& step, double rate);

  MetricsRow validate();
  std::string answer(const std::string& prompt);

  /// Each rank's peaks so far beside the plan's estimate, by rank.
  [[nodiscard]] Json memory_report();

 private:
  /// Placement auto's: spends on chunks what the step just taken shows to be free.
  void settle_after(const PackedStep& packed);
  [[nodiscard]] std::vector<Batch> make_batches(const PackedStep& packed, std::optional<RandomKey> step_key) const;
  /// Sums the score over the ranks.
  [[nodiscard]] MetricsRow make_row(const Score& score, const PackedStep& totals) const;

  const Job& job_;
  const Mesh& mesh_;
  Executor executor_;
  Optimizer optimizer_;
  std::string frozen_weights_;  ///< Their fingerprint.
  PackingLimits packing_;
  Position position_;
  std::optional<LossScale> loss_scale_;
  bool is_settled_;
};

}  // namespace trainyard
