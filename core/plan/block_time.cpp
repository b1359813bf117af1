#include "plan/block_time.h"

#include <algorithm>

namespace trainyard {
namespace {

using enum ActionKind;

constexpr double kLaunchSeconds = 5e-6;
constexpr double kQuantizedBytes = 0.56;
/// The divergence from a teacher is not fused. It makes about twenty passes over fp32 tensors.
constexpr double kDivergenceBytes = 190;

double real(std::int64_t count) { return static_cast<double>(count); }

}  // namespace

BlockTime::BlockTime(const Plan& plan, std::size_t block)
    : cost_(plan.costs[block]),
      speeds_(plan.device.speeds),
      element_bytes_(real(element_bytes(plan.precision))),
      logit_bytes_(plan.teacher ? kDivergenceBytes : 3 * element_bytes_) {
  double elements = 0;
  double unread = 0;
  for (const TensorGroup& group : plan.model.blocks[block]) {
    launches_ += 3;
    for (const TensorId id : group) {
      const TensorSpec& tensor = plan.model.tensors[id];
      elements += real(tensor.elements());
      if (tensor.trained) trained_fraction_ += real(tensor.elements());
      if (!tensor.quantized) continue;
      // A GPU's grouped matmul reads the experts' 4-bit blocks itself.
      if (tensor.shape.size() == 3 && plan.device.backend.is_gpu) {
        unread += real(tensor.elements()) * (1 - kQuantizedBytes / element_bytes_);
      } else {
        dequantize_bytes_ += real(tensor.elements()) * (kQuantizedBytes + element_bytes_);
      }
    }
  }
  trained_fraction_ /= std::max(elements, 1.0);
  // An embedding reads only the rows that it looks up.
  weight_elements_ = std::min(elements, real(cost_.multiply_adds + cost_.idle_weights)) - unread;
  // LoRA's low-rank matmuls read the activations once more.
  activation_bytes_ = real(cost_.saved_bytes + cost_.scratch_bytes) * (plan.model.lora ? 1.3 : 0.6);
}

std::vector<BlockTime> BlockTime::of_all(const Plan& plan) {
  std::vector<BlockTime> blocks;
  blocks.reserve(plan.costs.size());
  for (std::size_t block = 0; block < plan.costs.size(); ++block) blocks.emplace_back(plan, block);
  return blocks;
}

double BlockTime::of(ActionKind kind, const Load& load) const {
  if (kind == kLoss || kind == kHead) {
    const double rows = real(load.loss_rows);
    const double forward =
        matmuls(rows, element_bytes_) + rows * real(cost_.output_elements()) * logit_bytes_ / speeds_.memory;
    return kind == kHead ? forward : forward + matmuls(rows, element_bytes_) + weight_gradients(rows);
  }
  const double rows = real(cost_.rows_are_frames ? load.frames : load.rows);
  // An audio encoder's multiply-adds are counted for each token.
  const double tokens = real(load.rows);
  const double pass = matmuls(tokens, element_bytes_) + dequantize_bytes_ / speeds_.memory;
  const double elementwise = rows * activation_bytes_ / speeds_.memory;
  if (kind != kBackward) return std::max(pass + attention(load) + elementwise, launches_ * kLaunchSeconds);
  return std::max(pass + weight_gradients(tokens) + 2.5 * attention(load) + 2 * elementwise,
                  2 * launches_ * kLaunchSeconds);
}

double BlockTime::matmuls(double rows, double bytes_per_weight) const {
  return std::max(2 * rows * real(cost_.multiply_adds) / speeds_.matmul,
                  weight_elements_ * bytes_per_weight / speeds_.memory);
}

double BlockTime::weight_gradients(double rows) const { return trained_fraction_ * matmuls(rows, 2 * sizeof(float)); }

/// Attention kernels reach about two thirds of a matmul's FLOP/s.
double BlockTime::attention(const Load& load) const {
  double pairs = load.squared_lengths / 2;
  if (cost_.attention_window > 0) pairs = std::min(pairs, real(load.rows * cost_.attention_window));
  if (cost_.rows_are_frames) pairs = real(load.frames) * real(load.frames) / real(load.samples);
  return 1.5 * 4 * pairs * real(cost_.query_size) / speeds_.matmul;
}

}  // namespace trainyard
