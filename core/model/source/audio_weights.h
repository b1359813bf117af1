#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/model_spec.h"
#include "model/source/encoder_source.h"
#include "weights/tensor_reader.h"

namespace trainyard {

/// The initial weights of a speech model's encoder and projector. A tensor comes from model.audio.adapter if that file
/// has it, and otherwise from the encoder's files.
class AudioWeights {
 public:
  struct Place {
    const TensorReader* files = nullptr;
    const StoredTensor* tensor = nullptr;
  };

  /// Downloads the weights if needed. Throws InputError for a missing, misshapen or unexpected tensor.
  AudioWeights(const EncoderSource& source, const ModelSpec& spec, const ProgressSink& progress);
  AudioWeights(const AudioWeights&) = delete;
  AudioWeights& operator=(const AudioWeights&) = delete;
  ~AudioWeights() = default;

  /// The location of the encoder's files, as in EncoderSource::weights.
  [[nodiscard]] const std::string& location() const { return location_; }
  /// Null for a tensor that is randomly initialized or belongs to the language model.
  [[nodiscard]] const Place* find(TensorId tensor) const;
  [[nodiscard]] bool is_from_encoder_files(TensorId tensor) const {
    return encoder_ && find(tensor) != nullptr && find(tensor)->files == &*encoder_;
  }
  /// As BaseWeights::fingerprint().
  [[nodiscard]] std::string fingerprint() const;

 private:
  void match_adapter(const fs::path& file, const ModelSpec& spec);
  void match_encoder(const ModelSpec& spec, const ProgressSink& progress);

  std::string location_;
  std::optional<TensorReader> adapter_;
  std::optional<TensorReader> encoder_;
  std::map<TensorId, Place> entries_;
};

}  // namespace trainyard
