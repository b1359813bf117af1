#pragma once

#include <optional>

#include "checkpoint/pieces.h"
#include "model/source/audio_weights.h"
#include "model/source/model_source.h"
#include "model/source/peft_adapter.h"

namespace trainyard {

/// Where each of a recipe's weights comes from: the checkpoint if it trains and there is one, else the adapter that
/// LoRA starts from, else the tables that it resized, else the base model's or the audio side's files, else the seed.
/// Any range of any tensor can be had by itself. Usable as a TensorSource.
class WeightSource {
 public:
  /// `model` must outlive it. If it names no weights, those of the base model must not be asked for.
  WeightSource(const Recipe& recipe, const ModelSource& model, const std::optional<Checkpoint>& checkpoint,
               const ProgressSink& progress = {});

  /// `range` counts the words of a quantized tensor.
  Tensor operator()(TensorId tensor, Range range) const;

  /// A range of its first dimension, in fp32 and with the values that are computed with.
  [[nodiscard]] Tensor rows(TensorId tensor, Range rows) const;

 private:
  [[nodiscard]] Tensor unquantized(TensorId tensor, Range range) const;

  const ModelSpec& spec_;
  std::int64_t seed_;
  std::optional<PieceReader> saved_;
  std::optional<PeftAdapter> adapter_;
  std::shared_ptr<const ResizedTables> tables_;
  bool is_preset_;
  std::optional<BaseWeights> base_;
  std::optional<AudioWeights> audio_;
};

/// An element depends on the seed, the tensor's name and its index alone.
Tensor fresh_weights(const TensorSpec& tensor, std::int64_t seed, Range range);

}  // namespace trainyard
