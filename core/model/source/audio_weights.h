#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/model_spec.h"
#include "model/source/encoder_source.h"
#include "weights/tensor_reader.h"

namespace trainyard {

/// The files that a speech model's encoder and projector start from: model.audio.adapter for all that it holds, and
/// else the encoder's own.
class AudioWeights {
 public:
  struct Place {
    const TensorReader* files = nullptr;
    const StoredTensor* tensor = nullptr;
  };

  /// Downloads them if need be. Throws InputError for a tensor that is missing, misshapen or of no module.
  AudioWeights(const EncoderSource& source, const ModelSpec& spec, const ProgressSink& progress);
  AudioWeights(const AudioWeights&) = delete;
  AudioWeights& operator=(const AudioWeights&) = delete;
  ~AudioWeights() = default;

  /// Where the encoder's own are, as EncoderSource::weights.
  [[nodiscard]] const std::string& location() const { return location_; }
  /// Null for a tensor that starts fresh, or is the language model's.
  [[nodiscard]] const Place* find(TensorId tensor) const;
  [[nodiscard]] bool is_encoders_own(TensorId tensor) const {
    return encoder_ && find(tensor) != nullptr && find(tensor)->files == &*encoder_;
  }
  /// As BaseWeights::fingerprint().
  [[nodiscard]] std::string fingerprint() const;

 private:
  void take_adapter(const fs::path& file, const ModelSpec& spec);
  void take_encoder(const ModelSpec& spec, const ProgressSink& progress);

  std::string location_;
  std::optional<TensorReader> adapter_;
  std::optional<TensorReader> encoder_;
  std::map<TensorId, Place> places_;
};

}  // namespace trainyard
