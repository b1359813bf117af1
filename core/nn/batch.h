#pragma once

#include <optional>
#include <vector>

#include "base/random.h"
#include "data/packing.h"
#include "kernels/attention.h"
#include "model/model_spec.h"
#include "ops/elementwise.h"
#include "recipe/choices.h"

namespace trainyard {

/// A MicroBatch on the device: what blocks read besides their input activations.
struct Batch {
  std::int64_t rows = 0;  ///< The first dimension of the activations: tokens, or images.
  SampleBounds samples;
  Tensor ids;
  Tensor positions;
  Tensor pixels;    ///< uint8, one row per image.
  Tensor features;  ///< Audio features, clip after clip. Undefined without audio.
  std::vector<std::int64_t> feature_rows;
  SampleBounds frames;  ///< The clips' lengths in encoder frames.
  Tensor loss_rows;
  Tensor targets;
  Tensor loss_samples;
  RopeCosSin cos_sin;   ///< Undefined with learned position embeddings.
  Tensor dropout_keys;  ///< One per token. Undefined if dropout is off.

  // During generation, each sample continues a sequence in the KV cache.
  const KvCache* kv_cache = nullptr;
  CacheIndex cache_index;

  [[nodiscard]] bool empty() const { return samples.lengths.empty(); }
};

at::ScalarType scalar_type(Precision precision);

/// `step_key` turns dropout on. It must derive from the seed and the step, and is combined with each sample's index and
/// each token's position.
Batch make_batch(const MicroBatch& packed, const ModelSpec& model, Precision precision, at::Device device,
                 std::optional<RandomKey> step_key);

}  // namespace trainyard
