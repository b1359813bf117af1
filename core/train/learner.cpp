#include "train/learner.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "infer/generate.h"

namespace trainyard {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// Each rank reads the data and the model for itself, perhaps from its own machine's copy.
void require_same_inputs(const Job& job, const std::string& frozen_weights, const Mesh& mesh) {
  const Json own =
      Json::array({job.train.fingerprint(), job.validation ? job.validation->fingerprint() : "", frozen_weights});
  if (mesh.control.exchange(own).front() != own) {
    throw InputError("This rank read other data or another model than rank 0. Give every rank the same files.");
  }
}

}  // namespace

Learner::Learner(const Job& job, const Mesh& mesh, const std::optional<Checkpoint>& checkpoint)
    : job_(job),
      mesh_(mesh),
      executor_(job.plan, mesh),
      optimizer_(job.recipe.optimizer, executor_),
      frozen_weights_(frozen_fingerprint(job.recipe, job.model, {})),
      packing_(job.plan.packing) {
  require_same_inputs(job, frozen_weights_, mesh);
  packing_.tokens = mesh.control.exchange(packing_.tokens).front();
  const WeightSource weights(job.recipe, job.model, checkpoint);
  executor_.chunks().load(std::cref(weights));
  if (!checkpoint) return;
  PieceReader(*checkpoint).load_moments(executor_, moment_names(job.recipe.optimizer.type));
  position_ = checkpoint->position;
}

MetricsRow Learner::train(const Step& step, double rate) {
  const auto start = Clock::now();
  const Position& after = step.samples.after;
  const RandomKey step_key = RandomKey(job_.recipe.train.seed).with("dropout").with(after.step);
  const double per_token = 1 / static_cast<double>(step.packed.supervised_tokens);
  MetricsRow row = make_row(executor_.train(make_batches(step.packed, step_key), per_token), step.packed);
  row.step = after.step;
  row.epoch = after.epoch;
  row.lr = rate;
  row.grad_norm = optimizer_.gradient_norm();
  row.skipped = !std::isfinite(*row.grad_norm);
  if (!row.skipped) {
    optimizer_.step(rate, after.updates, clipping_factor(*row.grad_norm, job_.recipe.train.clip_norm));
    position_ = after;
  }
  synchronize(mesh_.device);
  row.seconds = seconds_since(start);
  row.peak_bytes = peak_bytes(mesh_.device);
  return row;
}

MetricsRow Learner::validate() {
  const auto start = Clock::now();
  // A few steps' worth at a time: enough to fill micro-batches, without putting the whole set on the device.
  const std::int64_t samples = job_.validation->size();
  const std::int64_t stride = 8 * job_.recipe.train.batch_size;
  Score score;
  PackedStep totals;
  for (std::int64_t first = 0; first < samples; first += stride) {
    std::vector<std::int64_t> indices(std::min(stride, samples - first));
    std::iota(indices.begin(), indices.end(), first);
    const PackedStep packed = pack_step(*job_.validation, indices, packing_, mesh_.rank());
    const Score part = executor_.score(make_batches(packed, std::nullopt));
    score.loss += part.loss;
    score.hits += part.hits;
    totals.samples += packed.samples;
    totals.tokens += packed.tokens;
    totals.supervised_tokens += packed.supervised_tokens;
  }
  MetricsRow row = make_row(score, totals);
  row.split = Split::kValidation;
  row.seconds = seconds_since(start);
  return row;
}

std::string Learner::answer(const std::string& prompt) {
  const std::vector<Token> question = encode_question(job_.model.text, job_.recipe.task, prompt);
  return generate_greedy(executor_, job_.model.text, question, job_.recipe.generate.max_new_tokens).text;
}

std::vector<Batch> Learner::make_batches(const PackedStep& packed, std::optional<RandomKey> step_key) const {
  std::vector<Batch> batches;
  batches.reserve(packed.micro_batches.size());
  for (const MicroBatch& tokens : packed.micro_batches) {
    batches.push_back(make_batch(tokens, job_.plan, mesh_.device, step_key));
  }
  return batches;
}

MetricsRow Learner::make_row(const Score& score, const PackedStep& totals) const {
  Score sum;
  for (const Json& part : mesh_.control.exchange({score.loss, score.hits})) {
    sum.loss += part[0].get<double>();
    sum.hits += part[1].get<double>();
  }
  const auto count = static_cast<double>(totals.supervised_tokens);
  return {.step = position_.step,
          .epoch = position_.epoch,
          .loss = sum.loss / count,
          .accuracy = sum.hits / count,
          .samples = totals.samples,
          .tokens = totals.tokens};
}

}  // namespace trainyard
