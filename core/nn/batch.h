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
struct HeadWeights;

/// Named sums on the device, such as the tokens that each expert received.
using Tallies = std::map<std::string, Tensor>;

/// Sequences that begin alike, such as a pair's, share the rows of that prefix. Only a part that mixes tokens needs
/// each sequence whole. Both tensors are undefined if no row is shared.
struct SharedRows {
  Tensor row_of_token;
  Tensor token_of_row;  ///< The first token that has the row.

  [[nodiscard]] Tensor to_tokens(const Tensor& rows) const {
    return row_of_token.defined() ? rows.index_select(0, row_of_token) : rows;
  }
  [[nodiscard]] Tensor to_rows(const Tensor& tokens) const {
    return token_of_row.defined() ? tokens.index_select(0, token_of_row) : tokens;
  }
};

/// A MicroBatch on the device: what blocks read besides their input activations.
struct Batch {
  std::int64_t rows = 0;  ///< The first dimension of the activations: tokens, or images.
  SampleBounds samples;   ///< Each sequence, whole.
  SharedRows shared;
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

  std::map<std::string, Tensor> columns;  ///< MicroBatch::columns, in fp64.
  /// Makes a loss that a block adds a mean over supervised tokens, where the objective's is a mean over something else.
  double block_loss_factor = 1;

  // For distillation, on the last stage.
  Tensor teacher_hidden;  ///< What the teacher's head takes, for each loss row.
  const HeadWeights* teacher_head = nullptr;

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

/// make_batch() without dropout, in which each sequence shares its common prefix with the one before it.
Batch make_shared_batch(const MicroBatch& packed, const ModelSpec& model, Precision precision, at::Device device);

}  // namespace trainyard
