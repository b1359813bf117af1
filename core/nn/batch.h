#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/random.h"
#include "data/packing.h"
#include "kernels/attention.h"
#include "ops/elementwise.h"
#include "plan/plan.h"

namespace trainyard {

/// One entry a layer.
using KeyValueCache = std::vector<KeyValues>;

/// The facts of a micro-batch that blocks read beside their inputs, on the device. See MicroBatch.
struct Batch {
  std::int64_t rows = 0;  ///< The first dimension of what blocks hand each other: tokens, or images.
  SampleBounds samples;
  Tensor ids;
  Tensor positions;
  Tensor pixels;    ///< Bytes, a row for each image.
  Tensor features;  ///< Of audio, clip after clip. Undefined where there is none to hear.
  std::vector<std::int64_t> feature_rows;
  SampleBounds frames;  ///< What the encoder makes of those rows.
  Tensor loss_rows;
  Tensor targets;
  Tensor loss_samples;
  Rotation rotation;                ///< Where positions are rotary.
  Tensor dropout_keys;              ///< One a token. Undefined where dropout is off.
  std::span<KeyValueCache> caches;  ///< While decoding, one a sample.

  [[nodiscard]] bool empty() const { return samples.lengths.empty(); }
};

at::ScalarType scalar_type(Precision precision);

/// `step_key` turns dropout on. It stands for the seed and the step; the samples and their positions do the rest.
Batch make_batch(const MicroBatch& packed, const Plan& plan, at::Device device, std::optional<RandomKey> step_key);

}  // namespace trainyard
