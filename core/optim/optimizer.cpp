#include "optim/optimizer.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "base/activity.h"
#include "kernels/kernels.h"

namespace trainyard {
namespace {

struct Update {
  double rate = 0;
  std::int64_t number = 0;
  double gradient_factor = 1;
  double weight_decay = 0;
};

/// `range` lies within the chunk's shard.
void apply_sgd(const Chunk& chunk, Range range, const Update& update, double momentum) {
  const Tensor master = part_of(chunk.master, range);
  const Tensor gradient = part_of(chunk.gradient, range);
  if (momentum == 0) {
    if (update.weight_decay != 0) master.mul_(1 - update.rate * update.weight_decay);
    master.add_(gradient, -update.rate * update.gradient_factor);
  } else {
    const Tensor velocity = part_of(chunk.moments[0], range).mul_(momentum).add_(gradient, update.gradient_factor);
    if (update.weight_decay != 0) velocity.add_(master, update.weight_decay);
    master.add_(velocity, -update.rate);
  }
  if (chunk.has_rounded_shard()) part_of(chunk.shard, range).copy_(master);
}

void apply_adam(const Chunk& chunk, Range range, const Update& update, const OptimizerSettings& settings,
                std::uint64_t noise_key) {
  const auto [beta1, beta2] = settings.betas;
  const bool decays_directly = settings.type == OptimizerType::kAdamW;
  const auto number = static_cast<double>(update.number);
  const element::AdamFactors factors{
      .of_gradient = static_cast<float>(update.gradient_factor),
      .added_decay = static_cast<float>(decays_directly ? 0 : update.weight_decay),
      .of_weight = static_cast<float>(decays_directly ? 1 - update.rate * update.weight_decay : 1),
      .mean_rate = static_cast<float>(1 - beta1),
      .square_rate = static_cast<float>(1 - beta2),
      .of_square = static_cast<float>(beta2),
      .of_root = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, number))),
      .step = static_cast<float>(update.rate / (1 - std::pow(beta1, number))),
      .eps = static_cast<float>(settings.eps),
      .noise_key = static_cast<unsigned>(noise_key)};
  kernels_for(chunk.shard)
      .adam({part_of(chunk.master, range), part_of(chunk.gradient, range), part_of(chunk.moments[0], range),
             part_of(chunk.moments[1], range), chunk.has_rounded_shard() ? part_of(chunk.shard, range) : Tensor()},
            factors);
}

}  // namespace

Optimizer::Optimizer(const OptimizerSettings& settings, std::int64_t seed, Executor& executor)
    : settings_(settings), noise_key_(RandomKey(seed).with("moments")), executor_(executor) {}

double Optimizer::squared_gradient() const {
  const at::Device device = executor_.mesh().device;
  executor_.timeline().enter(Phase::kOptimizer);
  // Gradients may still be on their way to the host.
  synchronize(device);
  const Tensor on_device = at::zeros({}, at::TensorOptions(device).dtype(at::kDouble));
  const Tensor on_host = at::zeros({}, at::kDouble);
  for (const Chunk* chunk : executor_.chunks().trained()) {
    (chunk->home == Tier::kHost ? on_host : on_device)
        .add_(sum_of_squares(part_of(chunk->gradient, chunk->counted.relative_to(chunk->owned.begin))));
  }
  return on_device.item<double>() + on_host.item<double>();
}

void Optimizer::step(double rate, std::int64_t update, double gradient_factor) {
  executor_.timeline().enter(Phase::kOptimizer);
  // The device first, so that it works while the host does.
  for (const Tier home : {Tier::kDevice, Tier::kHost}) {
    for (Chunk* chunk : executor_.chunks().trained()) {
      if (chunk->home != home) continue;
      update_chunk(*chunk, rate, update, gradient_factor);
      executor_.chunks().spread_shard(*chunk);
      note_progress();
    }
  }
  executor_.timeline().enter(Phase::kWaiting);
  executor_.chunks().finish_spreading();
}

void Optimizer::update_chunk(const Chunk& chunk, double rate, std::int64_t update, double gradient_factor) const {
  for (const ChunkSlot& slot : chunk.spec.contents) {
    const Range own = slot.range.overlap(chunk.owned);
    if (own.size() == 0) continue;
    const bool decays = settings_.decay_all || slot.range.begin < chunk.spec.decayed_elements;
    const Update values{rate, update, gradient_factor, decays ? settings_.weight_decay : 0};
    const Range range = own.relative_to(chunk.owned.begin);
    if (settings_.type == OptimizerType::kSgd) {
      apply_sgd(chunk, range, values, settings_.momentum);
    } else {
      // By the tensor's name and element, so that every layout rounds alike.
      const RandomKey key = noise_key_.with(executor_.plan().model.tensors[slot.tensor].name).with(update);
      apply_adam(chunk, range, values, settings_, key.bits() + (own.begin - slot.range.begin));
    }
  }
}

double clipping_factor(double norm, double limit) { return limit == 0 ? 1 : std::min(1.0, limit / (norm + 1e-6)); }

Tensor sum_of_squares(const Tensor& flat) {
  // One fp32 norm over millions of elements comes out half a percent low, and would make clipping depend on the layout.
  constexpr std::int64_t kRow = 1024;
  const std::int64_t rows = flat.numel() / kRow;
  const Tensor row_norms = at::linalg_vector_norm(part_of(flat, {0, rows * kRow}).view({rows, kRow}), 2, 1);
  const Tensor rest = part_of(flat, {rows * kRow, flat.numel()});
  return row_norms.to(at::kDouble).square().sum().add_(rest.to(at::kDouble).square().sum());
}

}  // namespace trainyard
