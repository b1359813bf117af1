#include "optim/optimizer.h"

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

/// Matching stretches of the chunks' buffers that share one home and one weight decay.
struct Stretches {
  Tensors masters;
  Tensors gradients;
  std::array<Tensors, 2> moments;
};

Stretches find_stretches(Chunks& chunks, Tier home, bool decayed) {
  Stretches found;
  for (const Chunk* chunk : chunks.trained()) {
    const ChunkSpec& spec = chunk->spec;
    const Range kind = decayed ? Range{0, spec.decayed_elements} : Range{spec.decayed_elements, spec.elements};
    const Range range = kind.overlap(chunk->owned).relative_to(chunk->owned.begin);
    if (chunk->home != home || range.size() == 0) continue;
    found.masters.push_back(part_of(chunk->master, range));
    found.gradients.push_back(part_of(chunk->gradient, range));
    for (std::size_t i = 0; i < chunk->moments.size(); ++i) {
      found.moments.at(i).push_back(part_of(chunk->moments[i], range));
    }
  }
  return found;
}

struct Update {
  double rate = 0;
  std::int64_t number = 0;
  double gradient_factor = 1;
  double weight_decay = 0;
};

void apply_sgd(const Stretches& in, const Update& update, double momentum) {
  for (std::size_t i = 0; i < in.masters.size(); ++i) {
    const Tensor& master = in.masters[i];
    if (momentum == 0) {
      if (update.weight_decay != 0) master.mul_(1 - update.rate * update.weight_decay);
      master.add_(in.gradients[i], -update.rate * update.gradient_factor);
    } else {
      const Tensor& velocity = in.moments[0][i].mul_(momentum).add_(in.gradients[i], update.gradient_factor);
      if (update.weight_decay != 0) velocity.add_(master, update.weight_decay);
      master.add_(velocity, -update.rate);
    }
  }
}

void apply_adam(const Stretches& in, const Update& update, const OptimizerSettings& settings) {
  const at::TensorOptions options = in.masters.front().options();
  const Tensors numbers(in.masters.size(), at::full({}, update.number, options));
  // The kernels divide each gradient by this on their way, which makes unscaling and clipping free.
  std::optional<Tensor> divisor;
  if (update.gradient_factor != 1) divisor = at::full({}, 1 / update.gradient_factor, options);

  const auto [beta1, beta2] = settings.betas;
  if (settings.type == OptimizerType::kAdamW) {
    at::_fused_adamw_(in.masters, in.gradients, in.moments[0], in.moments[1], {}, numbers, update.rate, beta1, beta2,
                      update.weight_decay, settings.eps, false, false, divisor);
  } else {
    at::_fused_adam_(in.masters, in.gradients, in.moments[0], in.moments[1], {}, numbers, update.rate, beta1, beta2,
                     update.weight_decay, settings.eps, false, false, divisor);
  }
}

}  // namespace

Optimizer::Optimizer(const OptimizerSettings& settings, Executor& executor)
    : settings_(settings), executor_(executor) {}

double Optimizer::gradient_norm() const {
  const Mesh& mesh = executor_.mesh();
  // Gradients may still be on their way to the host.
  synchronize(mesh.device);
  const Tensor on_device = at::zeros({}, at::TensorOptions(mesh.device).dtype(at::kDouble));
  const Tensor on_host = at::zeros({}, at::kDouble);
  for (const Chunk* chunk : executor_.chunks().trained()) {
    (chunk->home == Tier::kHost ? on_host : on_device)
        .add_(sum_of_squares(part_of(chunk->gradient, chunk->counted.relative_to(chunk->owned.begin))));
  }
  // A sum, unlike a maximum, keeps one rank's NaN, so all ranks see an overflow together.
  double sum = 0;
  for (const Json& part : mesh.control.exchange(on_device.item<double>() + on_host.item<double>())) {
    sum += part.get<double>();
  }
  return std::sqrt(sum);
}

void Optimizer::step(double rate, std::int64_t update, double gradient_factor) {
  // The device first, so that it works while the host does.
  for (const Tier home : {Tier::kDevice, Tier::kHost}) {
    for (const bool decayed : {true, false}) {
      const Stretches stretches = find_stretches(executor_.chunks(), home, decayed);
      if (stretches.masters.empty()) continue;
      const Update values{rate, update, gradient_factor, decayed || settings_.decay_all ? settings_.weight_decay : 0};
      if (settings_.type == OptimizerType::kSgd) {
        apply_sgd(stretches, values, settings_.momentum);
      } else {
        apply_adam(stretches, values, settings_);
      }
    }
  }
  executor_.chunks().spread_masters();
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
