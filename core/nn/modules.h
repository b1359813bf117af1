#pragma once

#include "model/parts/activation.h"
#include "nn/block.h"
#include "ops/elementwise.h"
#include "ops/norm.h"

namespace trainyard {

/// Applies a decoder's norms and linear layers with their current weights.
struct DecoderModules {
  const DecoderSpec& net;
  const ModelSpec& spec;
  const Weights& weights;

  /// Each dropout site is keyed by the name of the tensor next to it.
  [[nodiscard]] Dropout dropout(double probability, TensorId site, const Batch& batch) const;

  /// Adds `branch`, if it is defined, to the residual stream and normalizes the sum with RMSNorm or LayerNorm.
  [[nodiscard]] ResidualAndNorm add_norm(const Tensor& residual, const Tensor& branch, const NormSpec& module) const;
  [[nodiscard]] Recomputable normalize(const Tensor& x, const NormSpec& module) const {
    return add_norm(x, {}, module).second;
  }

  [[nodiscard]] Tensor project(const Recomputable& x, const LinearSpec& module, const Batch& batch) const;
  /// A branch's output projection, followed by residual dropout.
  [[nodiscard]] Tensor project_and_drop(const Recomputable& x, const LinearSpec& module, const Batch& batch) const;
};

/// Returns an fp32 copy of the weight, which autograd may save, and whose gradient goes to the weight.
Tensor tracked_copy(const Weight& weight);

/// Returns the nearest number that `dtype` holds.
double rounded_to(at::ScalarType dtype, double value);

/// Applies an MLP's activation to the output of its up projection, which for a gated one is the gate and then up.
Recomputable activate(const Tensor& up, Activation activation);

}  // namespace trainyard
