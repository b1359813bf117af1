#include "train/trainer.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "device/memory.h"
#include "kernels/matmul.h"
#include "train/batches.h"
#include "train/expert_metrics.h"
#include "train/memory_budget.h"
#include "train/score_sums.h"

namespace trainyard {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Each rank reads the data and the model itself, perhaps from its own machine's copy.
void require_same_inputs(const Job& job, const InputFingerprints& inputs, const Mesh& mesh) {
  const Json own = Json::array({inputs.data, inputs.model, job.validation ? job.validation->fingerprint() : ""});
  if (mesh.control.all_gather_object(own).front() != own) {
    throw InputError("This rank's data or model differs from rank 0's. Give every rank the same files.");
  }
}

std::optional<LossScale> initial_loss_scale(const TrainSettings& train, const std::optional<Checkpoint>& checkpoint) {
  if (train.precision != Precision::kFp16) return std::nullopt;
  if (checkpoint && checkpoint->loss_scale && train.loss_scale.dynamic) return checkpoint->loss_scale;
  return LossScale{train.loss_scale.initial};
}

}  // namespace

Trainer::Trainer(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint,
                 const std::optional<InputFingerprints>& expected)
    : job_(job),
      mesh_(mesh),
      executor_(job.plan, mesh, initial_budget(job.plan, mesh)),
      optimizer_(job.recipe.optimizer, job.recipe.train.seed, executor_.chunks(), executor_.timeline()),
      inputs_{job.train.fingerprint(), frozen_fingerprint(job.recipe, job.model, {})},
      objective_(make_objective(job.recipe)),
      reference_(job, executor_, position_, inputs_.model),
      loss_scale_(initial_loss_scale(job.recipe.train, checkpoint)),
      bad_samples_(job.recipe, job.train, Split::kTrain, mesh),
      placement_is_pending_(job.plan.placement == Placement::kAuto) {
  require_same_inputs(job, {inputs_.data, checkpoint ? inputs_.model : base_fingerprint(job.recipe, job.model, {})},
                      mesh);
  if (expected && *expected != inputs_) {
    throw InputError(ErrorKind::kChangedInputs,
                     fmt::format("The {} has changed since the run was started. Run `trainyard resume` for details.",
                                 expected->data != inputs_.data ? "training data" : "base model"));
  }
  const WeightSource weights(job.recipe, job.model, checkpoint);
  executor_.chunks().load(std::cref(weights));
  source_ = make_step_source({job, *objective_, executor_, reference_});
  prefault_planned_memory(job, mesh);
  if (!checkpoint) return;
  PieceReader(*checkpoint).load_optimizer_state(executor_.chunks(), job.recipe.optimizer);
  position_ = checkpoint->position;
}

ReadyStep Trainer::prepare(Step& step) {
  const double flops_before = total_flops();
  ReadyStep ready = source_->prepare(step, Split::kTrain);
  flops_ += total_flops() - flops_before;
  return ready;
}

MetricsRow Trainer::forward_backward(const Step& step, const ReadyStep& ready) {
  const Position& after = step.samples.after;
  const double scale = loss_scale_value();
  const double flops_before = total_flops();
  // The denominator covers all ranks, so the gradient does not depend on the layout.
  const Score score = executor_.forward_backward(ready.batches, scale / ready.denominator, *objective_);
  flops_ += total_flops() - flops_before;

  ScoreSums sums(job_.train, *objective_);
  sums.add(step.packed, score, ready.denominator);
  Json own = sums.to_json();
  own["samples"] = pair_with_samples(step.packed, score.sample_losses);
  own["squared_grad_norm"] = optimizer_.local_squared_grad_norm();
  add_expert_tallies(own, score, job_.plan.model);
  executor_.timeline().enter(Phase::kWaiting);
  // Everything that the ranks share goes into one all-gather, because the device idles during each.
  const std::vector<Json> ranks = mesh_.control.all_gather_object(own);
  collect_sample_scores(step, ranks);

  grad_norm_ = std::sqrt(sum_over_ranks(ranks, "squared_grad_norm")) / scale;
  MetricsRow row = sums.mean_over(ranks);
  row.step = after.step;
  row.epoch = after.epoch;
  row.skipped = !std::isfinite(grad_norm_);
  for (const auto& [name, value] : ready.metrics) row.set(name, value);
  row.set("grad_norm", grad_norm_);
  if (loss_scale_) row.set("loss_scale", scale);
  set_expert_metrics(row, ranks, step.packed.supervised_tokens);
  return row;
}

void Trainer::optimizer_step(double lr) {
  const double clipping = clip_coefficient(grad_norm_, job_.recipe.train.clip_norm);
  optimizer_.step(lr, position_.updates + 1, clipping / loss_scale_value());
}

void Trainer::advance(const Step& step, const MetricsRow& row) {
  if (loss_scale_) loss_scale_ = loss_scale_->after_step(row.skipped, job_.recipe.train.loss_scale);
  move_past(step, position_.updates + (row.skipped ? 0 : 1));
  if (std::exchange(placement_is_pending_, false)) place_chunks_after_step(job_, step.packed, executor_);
}

MetricsRow Trainer::skip(const Step& step) {
  move_past(step, position_.updates);
  collect_sample_scores(step, {});
  MetricsRow row{.step = position_.step, .epoch = position_.epoch, .loss = kNan, .skipped = true};
  if (is_supervised(job_.recipe.task)) row.set("accuracy", kNan);
  row.set("grad_norm", kNan);
  return row;
}

void Trainer::move_past(const Step& step, std::int64_t updates) {
  position_ = step.samples.after;
  position_.updates = updates;
}

void Trainer::collect_sample_scores(const Step& step, const std::vector<Json>& ranks) {
  if (mesh_.rank() != 0) return;
  std::map<std::int64_t, double> losses;
  for (const Json& rank : ranks) {
    for (const Json& pair : rank["samples"]) losses.emplace(pair[0], pair[1]);
  }
  sample_scores_.clear();
  for (const std::int64_t index : step.samples.indices) {
    const std::int64_t tokens = job_.train.supervised_tokens(index);
    // A prompt has no loss of its own.
    const double sum = losses.contains(index) && tokens > 0 ? losses[index] : kNan;
    const double loss = objective_->averages_tokens() ? sum / static_cast<double>(tokens) : sum;
    sample_scores_.push_back({job_.train.origin(index), tokens, loss, index});
  }
}

}  // namespace trainyard
