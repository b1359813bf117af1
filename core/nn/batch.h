#pragma once

#include <optional>
#include <vector>

#include <map>
#include <string>
#include "base/random.h"
#include "data/packing.h"
#include "kernels/rope_cos_sin.h"
#include "kernels/sample_bounds.h"
#include "model/model_spec.h"
#include "recipe/choices.h"

namespace trainyard {

class KvCache;

/// Named sums on the device, such as the tokens that each expert received.
using Tallies = std::map<std::string, Tensor>;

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
  std::vector<RopeCosSin> ropes;  ///< One for each of Decoder::ropes.
  Tensor dropout_keys;            ///< One per token. Undefined if dropout is off.

  // During generation, each sample continues a sequence in the KV cache.
  const KvCache* kv_cache = nullptr;

  // The executor sets these in training.
  double gradient_scale = 0;   ///< Multiplies a loss that a block adds, as it does the head's.
  Tallies* tallies = nullptr;  ///< Null during recomputation, so that each token counts once.

  [[nodiscard]] bool empty() const { return samples.lengths.empty(); }
};

at::ScalarType scalar_type(Precision precision);

/// `step_key` turns dropout on. It must derive from the seed and the step, and is combined with each sample's index and
/// each token's position.
Batch make_batch(const MicroBatch& packed, const ModelSpec& model, Precision precision, at::Device device,
                 std::optional<RandomKey> step_key);

}  // namespace trainyard
