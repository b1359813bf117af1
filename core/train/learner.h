#pragma once

#include <optional>
#include <string>

#include "data/step_stream.h"
#include "job/job.h"
#include "optim/optimizer.h"
#include "parallel/executor.h"
#include "run/checkpoints/checkpoints.h"
#include "run/logging/sample_log.h"
#include "run/records.h"
#include "run/run_folder.h"
#include "train/bad_samples.h"

namespace trainyard {

/// A job's model and optimizer on one rank, and the arithmetic of a run. Every rank must make the same calls, and gets
/// the same results.
class Learner {
 public:
  /// Starts from the checkpoint, or else from the recipe's model. `job` and `mesh` must outlive it. Throws InputError
  /// if the inputs are not the `expected` ones.
  Learner(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint,
          const std::optional<InputFingerprints>& expected = std::nullopt);

  [[nodiscard]] const Position& position() const { return position_; }
  [[nodiscard]] Executor& executor() { return executor_; }
  [[nodiscard]] const InputFingerprints& inputs() const { return inputs_; }
  [[nodiscard]] const PackingLimits& packing() const { return job_.plan.packing; }

  /// In this rank's steps so far, as TimeUse counts them.
  [[nodiscard]] double operations() const { return operations_; }

  /// Under fp16.
  [[nodiscard]] const std::optional<LossScale>& loss_scale() const { return loss_scale_; }

  /// Takes out of the step the clips that any rank could not decode. Call it before all else with a step.
  void leave_out_failures(Step& step);
  /// Sentences on those, and on validation's, since the last call.
  [[nodiscard]] std::vector<std::string> take_notices();
  /// Why the run must not go on, if too many have failed.
  [[nodiscard]] std::optional<std::string> excess_of_failures() const;

  /// Leaves the step's gradient in the chunks, times the row's loss scale. If it is not finite the row says `skipped`.
  MetricsRow measure(const Step& step);
  /// Moves past the step that was just measured, and updates the weights unless it was skipped.
  void apply(const Step& step, const MetricsRow& row, double rate);
  /// Both of those, timed.
  MetricsRow train(const Step& step, double rate);
  /// Moves past the step without computing it.
  MetricsRow leave_out(const Step& step, double rate);
  /// Those of the last step, on rank 0.
  [[nodiscard]] const std::vector<SampleScore>& last_samples() const { return last_samples_; }

  MetricsRow validate();
  std::string answer(const std::string& prompt);

  /// Each rank's peaks so far beside the plan's estimate, by rank.
  [[nodiscard]] Json memory_report(std::int64_t snapshot_bytes);

 private:
  void move_past(const Step& step, std::int64_t updates);
  /// Placement auto's: spends on chunks what the step just taken shows to be free.
  void settle_after(const PackedStep& packed);
  [[nodiscard]] std::vector<Batch> make_batches(const PackedStep& packed, std::optional<RandomKey> step_key) const;
  [[nodiscard]] PackedStep pack_validation(std::span<const std::int64_t> indices);
  /// Of generate.clips validation clips, spread evenly.
  void add_error_rates(MetricsRow& row);
  /// `shares` are the ranks' reports on the step.
  void note_samples(const Step& step, const std::vector<Json>& shares);
  /// Sums their scores.
  [[nodiscard]] MetricsRow make_row(const std::vector<Json>& shares, const SourceLosses& by_source,
                                    const PackedStep& totals) const;

  const Job& job_;
  const Mesh& mesh_;
  Executor executor_;
  Optimizer optimizer_;
  InputFingerprints inputs_;
  Position position_;
  std::optional<LossScale> loss_scale_;
  std::vector<SampleScore> last_samples_;
  double operations_ = 0;
  bool is_settled_;
  std::optional<BadSamples> bad_training_;  ///< Of speech: other samples are whole once they are loaded.
  std::optional<BadSamples> bad_validation_;
};

}  // namespace trainyard
