#include "optim/optimizer.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "base/activity.h"
#include "kernels/kernels.h"

namespace trainyard {
namespace {

struct StepParams {
  double lr = 0;
  std::int64_t step = 0;
  double grad_scale = 1;
  double weight_decay = 0;
};

/// Updates `range` of the chunk's shard.
void sgd_step(const Chunk& chunk, Range range, const StepParams& params, double momentum) {
  const Tensor master = part_of(chunk.master, range);
  const Tensor gradient = part_of(chunk.gradient, range);
  if (momentum == 0) {
    if (params.weight_decay != 0) master.mul_(1 - params.lr * params.weight_decay);
    master.add_(gradient, -params.lr * params.grad_scale);
  } else {
    const Tensor momentum_buffer = part_of(chunk.moments[0], range).mul_(momentum).add_(gradient, params.grad_scale);
    if (params.weight_decay != 0) momentum_buffer.add_(master, params.weight_decay);
    master.add_(momentum_buffer, -params.lr);
  }
  if (chunk.has_separate_master()) part_of(chunk.shard, range).copy_(master);
}

/// The update itself is a fused kernel (element::adam in kernels/element_maths.h). The learning rate enters
/// through the step size and AdamW's decay.
void adam_step(const Chunk& chunk, Range range, const StepParams& params, const OptimizerSettings& settings,
               std::uint64_t noise_key) {
  const auto [beta1, beta2] = settings.betas;
  const bool decoupled_decay = settings.type == OptimizerType::kAdamW;
  const auto step = static_cast<double>(params.step);
  const element::AdamFactors factors{
      .grad_scale = static_cast<float>(params.grad_scale),
      .l2_decay = static_cast<float>(decoupled_decay ? 0 : params.weight_decay),
      .decay_factor = static_cast<float>(decoupled_decay ? 1 - params.lr * params.weight_decay : 1),
      .one_minus_beta1 = static_cast<float>(1 - beta1),
      .one_minus_beta2 = static_cast<float>(1 - beta2),
      .beta2 = static_cast<float>(beta2),
      .inv_sqrt_bias_correction2 = static_cast<float>(1 / std::sqrt(1 - std::pow(beta2, step))),
      .step_size = static_cast<float>(params.lr / (1 - std::pow(beta1, step))),
      .eps = static_cast<float>(settings.eps),
      .noise_key = static_cast<unsigned>(noise_key)};
  const Tensor exp_avg = part_of(chunk.moments[0], range);
  const Tensor exp_avg_sq = part_of(chunk.moments[1], range);
  kernels_for(chunk.shard)
      .adam({part_of(chunk.master, range), part_of(chunk.gradient, range), exp_avg, exp_avg_sq,
             chunk.has_separate_master() ? part_of(chunk.shard, range) : Tensor()},
            factors);
}

/// A layer's scalar is a constant that checkpoints keep with the trained tensors.
bool is_layer_scalar(const ModelSpec& model, TensorId tensor) {
  const auto* net = std::get_if<DecoderSpec>(&model.net);
  return net != nullptr && std::ranges::count(net->layers, std::optional(tensor), &LayerSpec::scalar) > 0;
}

}  // namespace

Optimizer::Optimizer(const OptimizerSettings& settings, std::int64_t seed, Chunks& chunks, Timeline& timeline)
    : settings_(settings), noise_key_(RandomKey(seed).with("moments")), chunks_(chunks), timeline_(timeline) {}

double Optimizer::local_squared_grad_norm() const {
  const at::Device device = chunks_.mesh().device;
  timeline_.enter(Phase::kOptimizer);
  // Copies of gradients to the host may still be in flight.
  synchronize(device);
  const Tensor on_device = at::zeros({}, at::TensorOptions(device).dtype(at::kDouble));
  const Tensor on_host = at::zeros({}, at::kDouble);
  for (const Chunk* chunk : chunks_.trained()) {
    (chunk->shard_device == Tier::kHost ? on_host : on_device)
        .add_(sum_of_squares(part_of(chunk->gradient, chunk->counted.relative_to(chunk->owned.begin))));
  }
  return on_device.item<double>() + on_host.item<double>();
}

void Optimizer::step(double lr, std::int64_t step, double grad_scale) {
  timeline_.enter(Phase::kOptimizer);
  // GPU shards go first, so that their kernels run while the CPU updates the offloaded shards.
  for (const Tier tier : {Tier::kDevice, Tier::kHost}) {
    for (Chunk* chunk : chunks_.trained()) {
      if (chunk->shard_device != tier) continue;
      update_chunk(*chunk, lr, step, grad_scale);
      chunks_.start_weight_sync(*chunk);
      record_progress();
    }
  }
  timeline_.enter(Phase::kWaiting);
  chunks_.finish_weight_sync();
}

void Optimizer::update_chunk(const Chunk& chunk, double lr, std::int64_t step, double grad_scale) const {
  for (const ChunkSlot& slot : chunk.spec.contents) {
    const Range own = slot.range.overlap(chunk.owned);
    if (own.size() == 0) continue;
    const bool decays = settings_.decay_all ? !is_layer_scalar(chunks_.plan().model, slot.tensor)
                                            : slot.range.begin < chunk.spec.decayed_elements;
    const StepParams params{lr, step, grad_scale, decays ? settings_.weight_decay : 0};
    const Range range = own.relative_to(chunk.owned.begin);
    if (settings_.type == OptimizerType::kSgd) {
      sgd_step(chunk, range, params, settings_.momentum);
    } else {
      // Stochastic rounding is keyed by tensor name and element, so it is the same in every layout.
      const RandomKey key = noise_key_.with(chunks_.plan().model.tensors[slot.tensor].name).with(step);
      adam_step(chunk, range, params, settings_, key.bits() + (own.begin - slot.range.begin));
    }
  }
}

double clip_coefficient(double norm, double max_norm) {
  return max_norm == 0 ? 1 : std::min(1.0, max_norm / (norm + 1e-6));
}

Tensor sum_of_squares(const Tensor& flat) {
  // A single fp32 norm over millions of elements is about 0.5% too low, which would make clipping depend on the layout.
  constexpr std::int64_t kRow = 1024;
  const std::int64_t rows = flat.numel() / kRow;
  const Tensor row_norms = at::linalg_vector_norm(part_of(flat, {0, rows * kRow}).view({rows, kRow}), 2, 1);
  const Tensor rest = part_of(flat, {rows * kRow, flat.numel()});
  return row_norms.to(at::kDouble).square().sum().add_(rest.to(at::kDouble).square().sum());
}

}  // namespace trainyard
