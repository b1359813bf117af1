#include "train/learner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "audio/error_rate.h"
#include "base/activity.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "checkpoint/weight_source.h"
#include "data/speech_samples.h"
#include "device/memory.h"
#include "infer/generate.h"
#include "infer/transcribe.h"
#include "kernels/fallback.h"
#include "kernels/matmul.h"
#include "plan/memory.h"

namespace trainyard {
namespace {

/// Each rank reads the data and the model for itself, perhaps from its own machine's copy.
void require_same_inputs(const Job& job, const InputFingerprints& inputs, const Mesh& mesh) {
  const Json own = Json::array({inputs.data, inputs.model, job.validation ? job.validation->fingerprint() : ""});
  if (mesh.control.exchange(own).front() != own) {
    throw InputError("This rank read other data or another model than rank 0. Give every rank the same files.");
  }
}

/// The least of the stage's ranks' budgets. It decides their gathers, which are collectives.
std::int64_t agree_on_budget(std::int64_t own, const Mesh& mesh) {
  std::int64_t least = own;
  for (const Json& other : mesh.control.exchange({{"stage", mesh.stage()}, {"budget", own}})) {
    if (other["stage"] == mesh.stage()) least = std::min(least, other["budget"].get<std::int64_t>());
  }
  return least;
}

/// Placement auto starts with as little as it can.
std::int64_t first_budget(const Plan& plan, const Mesh& mesh) {
  return plan.placement == Placement::kConst ? agree_on_budget(plan.memory[mesh.stage()].budget, mesh) : 0;
}

std::optional<LossScale> first_loss_scale(const TrainSettings& train, const std::optional<Checkpoint>& checkpoint) {
  if (train.precision != Precision::kFp16) return std::nullopt;
  if (checkpoint && checkpoint->loss_scale && train.loss_scale.dynamic) return checkpoint->loss_scale;
  return LossScale{train.loss_scale.initial};
}

Json share_of(const Score& score, const SourceLosses& by_source) {
  return {{"loss", score.loss}, {"hits", score.hits}, {"sources", by_source.sums()}};
}

/// Pairs of a sample's index and its summed loss.
Json sample_losses(const PackedStep& packed, const Score& score) {
  Json pairs = Json::array();
  for (const MicroBatch& batch : packed.micro_batches) {
    for (const std::int64_t index : batch.samples) {
      if (pairs.size() < score.sample_losses.size()) pairs.push_back({index, score.sample_losses[pairs.size()]});
    }
  }
  return pairs;
}

/// A sum, unlike a maximum, keeps one rank's NaN, so all ranks see an overflow together.
double sum_of(const std::vector<Json>& shares, const char* key) {
  double sum = 0;
  for (const Json& share : shares) sum += share[key].get<double>();
  return sum;
}

}  // namespace

Learner::Learner(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint,
                 const std::optional<InputFingerprints>& expected)
    : job_(job),
      mesh_(mesh),
      executor_(job.plan, mesh, first_budget(job.plan, mesh)),
      optimizer_(job.recipe.optimizer, job.recipe.train.seed, executor_),
      inputs_{job.train.fingerprint(), frozen_fingerprint(job.recipe, job.model, {})},
      loss_scale_(first_loss_scale(job.recipe.train, checkpoint)),
      is_settled_(job.plan.placement != Placement::kAuto) {
  require_same_inputs(job, {inputs_.data, checkpoint ? inputs_.model : base_fingerprint(job.recipe, job.model, {})},
                      mesh);
  if (expected && *expected != inputs_) {
    throw InputError(fmt::format("The {} has changed since the run was started. `trainyard resume` says how to go on.",
                                 expected->data != inputs_.data ? "training data" : "base model"));
  }
  if (job.model.encoder) {
    bad_training_.emplace(job.train, mesh, job.recipe.data.max_bad_share);
    if (job.validation) bad_validation_.emplace(*job.validation, mesh, job.recipe.data.max_bad_share);
  }
  const WeightSource weights(job.recipe, job.model, checkpoint);
  executor_.chunks().load(std::cref(weights));
  if (!backend_of(mesh.device).is_gpu) {
    const MemoryEstimate& planned = job.plan.memory[mesh.stage()].peak;
    claim_host_memory(planned.total() + planned.host - planned.runtime);
  }
  if (!checkpoint) return;
  PieceReader(*checkpoint).load_moments(executor_, job.recipe.optimizer);
  position_ = checkpoint->position;
}

void Learner::leave_out_failures(Step& step) {
  if (bad_training_) bad_training_->leave_out(step.packed, step.samples.indices, packing());
}

std::vector<std::string> Learner::take_notices() {
  std::vector<std::string> notices = take_trial_warnings();
  for (std::optional<BadSamples>* bad : {&bad_training_, &bad_validation_}) {
    if (*bad) std::ranges::move((*bad)->take_notices(), std::back_inserter(notices));
  }
  return notices;
}

std::optional<std::string> Learner::excess_of_failures() const {
  std::optional<std::string> excess = bad_training_ ? bad_training_->excess("training") : std::nullopt;
  return excess || !bad_validation_ ? excess : bad_validation_->excess("validation");
}

MetricsRow Learner::measure(const Step& step) {
  const Position& after = step.samples.after;
  const RandomKey step_key = RandomKey(job_.recipe.train.seed).with("dropout").with(after.step);
  const double scale = loss_scale_ ? loss_scale_->value : 1;
  const double per_token = scale / static_cast<double>(step.packed.supervised_tokens);
  const double operations_before = operation_count();
  const Score score = executor_.train(make_batches(step.packed, step_key), per_token);
  operations_ += operation_count() - operations_before;
  SourceLosses by_source(job_.train);
  by_source.add(step.packed, score.sample_losses);
  Json own = share_of(score, by_source);
  own["samples"] = sample_losses(step.packed, score);
  own["squared_gradient"] = optimizer_.squared_gradient();
  executor_.timeline().enter(Phase::kWaiting);
  // The device idles meanwhile, so all that the ranks must tell each other goes at once.
  const std::vector<Json> shares = mesh_.control.exchange(own);
  MetricsRow row = make_row(shares, by_source, step.packed);
  note_samples(step, shares);
  row.step = after.step;
  row.epoch = after.epoch;
  row.grad_norm = std::sqrt(sum_of(shares, "squared_gradient")) / scale;
  if (loss_scale_) row.loss_scale = scale;
  row.skipped = !std::isfinite(*row.grad_norm);
  return row;
}

void Learner::apply(const Step& step, const MetricsRow& row, double rate) {
  const std::int64_t updates = position_.updates + (row.skipped ? 0 : 1);
  if (!row.skipped) {
    const double clipping = clipping_factor(*row.grad_norm, job_.recipe.train.clip_norm);
    optimizer_.step(rate, updates, clipping / row.loss_scale.value_or(1));
  }
  if (loss_scale_) loss_scale_ = loss_scale_->after_step(row.skipped, job_.recipe.train.loss_scale);
  move_past(step, updates);
  if (!std::exchange(is_settled_, true)) settle_after(step.packed);
}

MetricsRow Learner::train(const Step& step, double rate) {
  const auto start = Clock::now();
  const GpuSection section(backend_of(mesh_.device).is_gpu);
  MetricsRow row = measure(step);
  apply(step, row, rate);
  // The updated weights go on travelling, behind the next step's first blocks.
  synchronize_compute(mesh_.device);
  row.lr = rate;
  row.seconds = seconds_since(start);
  row.peak_bytes = peak_bytes(mesh_.device);
  return row;
}

MetricsRow Learner::leave_out(const Step& step, double rate) {
  constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  move_past(step, position_.updates);
  note_samples(step, {});
  return {.step = position_.step,
          .epoch = position_.epoch,
          .loss = kNone,
          .accuracy = kNone,
          .lr = rate,
          .grad_norm = kNone,
          .skipped = true};
}

void Learner::move_past(const Step& step, std::int64_t updates) {
  position_ = step.samples.after;
  position_.updates = updates;
}

void Learner::note_samples(const Step& step, const std::vector<Json>& shares) {
  if (mesh_.rank() != 0) return;
  std::map<std::int64_t, double> losses;
  for (const Json& share : shares) {
    for (const Json& pair : share["samples"]) losses.emplace(pair[0], pair[1]);
  }
  last_samples_.clear();
  for (const std::int64_t index : step.samples.indices) {
    const std::int64_t tokens = job_.train.supervised_tokens(index);
    const double sum = losses.contains(index) ? losses[index] : std::numeric_limits<double>::quiet_NaN();
    last_samples_.push_back({job_.train.origin(index), tokens, sum / static_cast<double>(tokens)});
  }
}

void Learner::settle_after(const PackedStep& packed) {
  const Plan& plan = job_.plan;
  Chunks& chunks = executor_.chunks();
  std::vector<Load> loads;
  loads.reserve(packed.micro_batches.size());
  for (const MicroBatch& batch : packed.micro_batches) {
    loads.push_back({std::reduce(batch.lengths.begin(), batch.lengths.end()), std::ssize(batch.targets), 0,
                     std::ssize(batch.samples)});
    for (const std::int64_t index : batch.samples) loads.back().frames += job_.train.frames(index);
  }
  // The first step is seldom the heaviest. The plan knows by how much that one is heavier.
  const std::int64_t heavier =
      plan.memory[mesh_.stage()].working_bytes - estimate_memory(plan, chunks.residence(), loads).working_bytes;
  const std::int64_t measured = peak_tensor_bytes(mesh_.device) - chunks.usage().device_bytes;
  const std::int64_t budget =
      budget_beside(measured + std::max<std::int64_t>(0, heavier), plan, mesh_.stage(), job_.recipe.parallel);
  chunks.move_to(choose_residence(plan, mesh_.stage(), agree_on_budget(budget, mesh_)));
  return_freed_host_memory();
}

MetricsRow Learner::validate() {
  const auto start = Clock::now();
  const GpuSection section(backend_of(mesh_.device).is_gpu);
  // A few steps' worth at a time: enough to fill micro-batches, without putting the whole set on the device.
  const std::int64_t samples = job_.validation->size();
  const std::int64_t stride = 8 * job_.recipe.train.batch_size;
  Score score;
  SourceLosses by_source(*job_.validation);
  PackedStep totals;
  for (std::int64_t first = 0; first < samples; first += stride) {
    std::vector<std::int64_t> indices(std::min(stride, samples - first));
    std::iota(indices.begin(), indices.end(), first);
    const PackedStep packed = pack_validation(indices);
    const Score part = executor_.score(make_batches(packed, std::nullopt));
    score.loss += part.loss;
    score.hits += part.hits;
    by_source.add(packed, part.sample_losses);
    totals.samples += packed.samples;
    totals.tokens += packed.tokens;
    totals.supervised_tokens += packed.supervised_tokens;
  }
  MetricsRow row = make_row(mesh_.control.exchange(share_of(score, by_source)), by_source, totals);
  row.split = Split::kValidation;
  if (job_.model.encoder && job_.recipe.generate.clips > 0) add_error_rates(row);
  row.seconds = seconds_since(start);
  return row;
}

PackedStep Learner::pack_validation(std::span<const std::int64_t> indices) {
  PackedStep packed = pack_step(*job_.validation, indices, packing(), mesh_.data.rank());
  if (bad_validation_) bad_validation_->leave_out(packed, indices, packing());
  return packed;
}

void Learner::add_error_rates(MetricsRow& row) {
  const Dataset& clips = *job_.validation;
  const GenerateSettings& settings = job_.recipe.generate;
  std::vector<std::int64_t> indices(std::min(settings.clips, clips.size()));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * clips.size() / std::ssize(indices);
  ErrorRates own;
  for (const MicroBatch& batch : pack_validation(indices).micro_batches) {
    const auto texts = transcribe(executor_, job_.model.text(), prompts_of(batch), 1, settings.max_new_tokens);
    for (std::size_t i = 0; i < texts.size() && mesh_.stage() == 0; ++i) {
      own.add(clips.as<SpeechSamples>().clip(clips.stored_index(batch.samples[i])).transcript.value_or(""), texts[i]);
    }
  }
  const auto over_ranks = [&](const ErrorCount& count) {
    ErrorCount sum;
    for (const Json& part : mesh_.control.exchange({count.edits, count.reference})) {
      sum.edits += part[0].get<std::int64_t>();
      sum.reference += part[1].get<std::int64_t>();
    }
    return sum.rate();
  };
  row.wer = over_ranks(own.words);
  row.cer = over_ranks(own.characters);
}

std::string Learner::answer(const std::string& prompt) {
  const std::vector<Token> question = encode_question(job_.model.text(), job_.recipe.task, prompt);
  return generate_greedy(executor_, job_.model.text(), question, job_.recipe.generate.max_new_tokens).text;
}

Json Learner::memory_report(std::int64_t snapshot_bytes) {
  const ChunkUsage usage = executor_.chunks().usage();
  const MemoryEstimate& planned = job_.plan.memory[mesh_.stage()].peak;
  // On the CPU, what placement keeps off the device is in the same memory.
  const std::int64_t estimated = planned.total() + (backend_of(mesh_.device).is_gpu ? 0 : planned.host);
  return mesh_.control.exchange({{"estimated_bytes", estimated},
                                 {"peak_bytes", peak_bytes(mesh_.device)},
                                 {"estimated_tensor_bytes", planned.tensors()},
                                 {"peak_tensor_bytes", peak_tensor_bytes(mesh_.device)},
                                 {"peak_state_bytes", usage.peak_device_bytes},
                                 {"peak_host_bytes", usage.peak_host_bytes},
                                 {"snapshot_bytes", snapshot_bytes},
                                 {"gathered_bytes", usage.gathered_bytes},
                                 {"evictions", executor_.evictions()}});
}

std::vector<Batch> Learner::make_batches(const PackedStep& packed, std::optional<RandomKey> step_key) const {
  std::vector<Batch> batches;
  batches.reserve(packed.micro_batches.size());
  for (const MicroBatch& tokens : packed.micro_batches) {
    batches.push_back(make_batch(tokens, job_.plan, mesh_.device, step_key));
  }
  return batches;
}

MetricsRow Learner::make_row(const std::vector<Json>& shares, const SourceLosses& by_source,
                             const PackedStep& totals) const {
  std::vector<Json> source_sums;
  source_sums.reserve(shares.size());
  for (const Json& share : shares) source_sums.push_back(share["sources"]);
  const auto count = static_cast<double>(totals.supervised_tokens);
  return {.step = position_.step,
          .epoch = position_.epoch,
          .loss = sum_of(shares, "loss") / count,
          .accuracy = sum_of(shares, "hits") / count,
          .samples = totals.samples,
          .tokens = totals.tokens,
          .sources = by_source.means(source_sums)};
}

}  // namespace trainyard
