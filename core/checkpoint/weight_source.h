#pragma once

#include <optional>

#include "checkpoint/adapter_weights.h"
#include "checkpoint/pieces.h"
#include "model/source/audio_weights.h"
#include "model/source/model_source.h"

namespace trainyard {

/// Reads any range of any weight of a model, as a TensorSource. Each tensor comes from the first source that has it:
/// the checkpoint (trained tensors only), the initial LoRA adapter, the audio encoder's files, the resized embeddings,
/// the base model's files, or random initialization.
class WeightSource {
 public:
  /// `model` must outlive this object. If `model.weights` is empty, base model tensors must not be requested.
  WeightSource(const Recipe& recipe, const ModelSource& model, const std::optional<Checkpoint>& checkpoint,
               const ProgressSink& progress = {});

  /// For a quantized tensor, `range` is in 32-bit words.
  Tensor operator()(TensorId tensor, Range range) const;

  /// Returns a range of the first dimension in fp32. A quantized tensor is quantized and dequantized, as in training.
  [[nodiscard]] Tensor rows(TensorId tensor, Range rows) const;

 private:
  [[nodiscard]] Tensor nf4_blocks(TensorId tensor, Range blocks) const;
  [[nodiscard]] Tensor unquantized(TensorId tensor, Range range) const;

  const ModelSpec& spec_;
  std::int64_t seed_;
  std::optional<PieceReader> saved_;
  std::optional<AdapterWeights> adapter_;
  std::shared_ptr<const ResizedEmbeddings> tables_;
  bool is_preset_;
  std::optional<BaseWeights> base_;
  std::optional<AudioWeights> audio_;
};

/// Randomly initializes a range of a tensor. Each element depends only on the seed, the tensor's name and its index.
Tensor fresh_weights(const TensorSpec& tensor, std::int64_t seed, Range range);

}  // namespace trainyard
