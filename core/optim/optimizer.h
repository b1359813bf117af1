#pragma once

#include <cstdint>

#include "parallel/executor.h"
#include "recipe/optimizer_settings.h"

namespace trainyard {

/// Updates each rank's part of the chunks where it lives, in one fused pass. Every rank must make the same calls.
class Optimizer {
 public:
  /// `executor` must outlive it.
  Optimizer(const OptimizerSettings& settings, std::int64_t seed, Executor& executor);

  /// This rank's part of the square of the gradient's norm.
  [[nodiscard]] double squared_gradient() const;

  /// Applies update number `update`, counted from 1, with the gradient multiplied by `gradient_factor`.
  void step(double rate, std::int64_t update, double gradient_factor);

 private:
  void update_chunk(const Chunk& chunk, double rate, std::int64_t update, double gradient_factor) const;

  OptimizerSettings settings_;
  RandomKey noise_key_;
  Executor& executor_;
};

/// The factor that brings a gradient within `limit`, as torch's clip_grad_norm_ has it. A limit of 0 is none.
double clipping_factor(double norm, double limit);

/// Accurate to about seven digits for a flat fp32 tensor of any size, in fp64.
Tensor sum_of_squares(const Tensor& flat);

}  // namespace trainyard
