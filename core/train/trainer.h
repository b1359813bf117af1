#pragma once

#include <optional>
#include <vector>

#include "data/step_stream.h"
#include "job/job.h"
#include "metrics/metrics.h"
#include "optim/optimizer.h"
#include "parallel/executor.h"
#include "run/checkpoints/checkpoints.h"
#include "run/logging/sample_log.h"
#include "run/run_folder.h"
#include "train/bad_samples.h"
#include "train/step_source.h"

namespace trainyard {

/// One rank's model and optimizer, and the parts of a training step; loop.cpp calls them in order. Every rank must make
/// the same calls, and gets the same results.
class Trainer {
 public:
  /// Loads the checkpoint, or else the recipe's model. `job` and `mesh` must outlive it. Throws InputError if the data
  /// or the base model is not the `expected` one.
  Trainer(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint,
          const std::optional<InputFingerprints>& expected = std::nullopt);

  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() = default;

  /// Makes the batches of a training step. Throws SharedError.
  ReadyStep prepare(Step& step);

  /// Drops the samples that any rank could not decode. Call it on each step before anything else.
  void drop_bad_samples(Step& step) { bad_samples_.drop_from(step.packed, step.samples.indices, job_.plan.packing); }

  /// Runs the forward and backward passes of all micro-batches, and leaves the gradient, times the loss scale, in the
  /// chunks. The row is marked `skipped` if the gradient is not finite. `ready` comes from prepare().
  MetricsRow forward_backward(const Step& step, const ReadyStep& ready);
  /// Unscales and clips the gradient of the last forward_backward(), and updates the weights.
  void optimizer_step(double lr);
  /// Moves the position past the step, and adjusts the loss scale.
  void advance(const Step& step, const MetricsRow& row);

  /// Moves the position past the step without computing it.
  MetricsRow skip(const Step& step);

  [[nodiscard]] const Position& position() const { return position_; }
  [[nodiscard]] Executor& executor() { return executor_; }
  [[nodiscard]] const Objective& objective() const { return *objective_; }
  [[nodiscard]] StepSource& source() { return *source_; }
  [[nodiscard]] Reference& reference() { return reference_; }
  [[nodiscard]] const InputFingerprints& inputs() const { return inputs_; }
  [[nodiscard]] BadSamples& bad_samples() { return bad_samples_; }
  /// Empty unless the precision is fp16.
  [[nodiscard]] const std::optional<LossScale>& loss_scale() const { return loss_scale_; }
  /// The FLOPs of this rank's steps so far.
  [[nodiscard]] double flops() const { return flops_; }
  /// The loss of each sample of the last step. Only on rank 0.
  [[nodiscard]] const std::vector<SampleScore>& sample_scores() const { return sample_scores_; }

 private:
  [[nodiscard]] double loss_scale_value() const { return loss_scale_ ? loss_scale_->value : 1; }
  void move_past(const Step& step, std::int64_t updates);
  void collect_sample_scores(const Step& step, const std::vector<Json>& ranks);

  const Job& job_;
  const Mesh& mesh_;
  Executor executor_;
  Optimizer optimizer_;
  InputFingerprints inputs_;
  Position position_;
  std::unique_ptr<Objective> objective_;
  Reference reference_;
  std::unique_ptr<StepSource> source_;
  std::optional<LossScale> loss_scale_;
  BadSamples bad_samples_;
  std::vector<SampleScore> sample_scores_;
  double grad_norm_ = 0;  ///< Of the last forward_backward(), without the loss scale.
  double flops_ = 0;
  bool placement_is_pending_;  ///< `parallel.placement: auto` decides after the first step.
};

}  // namespace trainyard
