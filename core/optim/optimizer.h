#pragma once

#include <cstdint>

#include "base/random.h"
#include "parallel/chunks.h"
#include "parallel/timeline.h"
#include "recipe/optimizer_settings.h"

namespace trainyard {

/// Adam, AdamW or SGD over this rank's shard of each chunk, run on the device that holds the shard. Every rank must
/// make the same calls.
class Optimizer {
 public:
  /// `chunks` and `timeline` must outlive the optimizer. `seed` drives the stochastic rounding of bf16 state.
  Optimizer(const OptimizerSettings& settings, std::int64_t seed, Chunks& chunks, Timeline& timeline);

  /// Returns this rank's term of the squared global gradient norm. The caller sums it over all ranks.
  [[nodiscard]] double local_squared_grad_norm() const;

  /// Updates the weights. This is where the learning rate is applied; schedule/learning_rate.h computes it.
  /// `step` counts updates from 1. `grad_scale` multiplies the gradient, to unscale and clip it in the same pass.
  void step(double lr, std::int64_t step, double grad_scale);

 private:
  void update_chunk(const Chunk& chunk, double lr, std::int64_t step, double grad_scale) const;

  OptimizerSettings settings_;
  RandomKey noise_key_;
  Chunks& chunks_;
  Timeline& timeline_;
};

/// Returns the factor that clips a gradient to `max_norm`, as in torch's clip_grad_norm_(). 0 disables clipping.
double clip_coefficient(double norm, double max_norm);

/// Returns an fp64 scalar, accurate to about seven digits for a flat fp32 tensor of any size.
Tensor sum_of_squares(const Tensor& flat);

}  // namespace trainyard
