#pragma once

#include <filesystem>
#include <string>

#include "base/json.h"
#include "base/progress.h"
#include "model/audio_encoder.h"
#include "recipe/model_settings.h"

namespace trainyard {

/// Describes the audio encoder in a run's copy of its model, and in an export.
inline constexpr const char* kSpeechFile = "speech.json";

/// The audio encoder that model.encoder and model.audio describe, without its weights.
struct EncoderSource {
  std::string name;     ///< A hub name, a Whisper folder, a Paraformer file or a preset.
  std::string weights;  ///< `name`, or the folder that it was downloaded to.
  Json config;
  AudioEncoder encoder;
  AudioSettings settings;
  Cmvn cmvn;

  /// model.encoder may also be a folder that save() wrote. Throws InputError.
  static EncoderSource open(const ModelSettings& model, const ProgressSink& progress);
  /// Reads the settings that save() wrote to `folder`.
  static AudioSettings saved_settings(const std::filesystem::path& folder);

  [[nodiscard]] FeatureSettings features() const;
  void save(const std::filesystem::path& folder) const;
};

}  // namespace trainyard
