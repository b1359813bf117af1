#pragma once

#include <filesystem>
#include <string>

#include "base/json.h"
#include "base/progress.h"
#include "model/audio_encoder.h"
#include "recipe/model_settings.h"

namespace trainyard {

/// Describes the audio side in a run's copy of its model, and in an export.
inline constexpr const char* kSpeechFile = "speech.json";

/// All that model.encoder and model.audio name, short of the weights' values.
struct EncoderSource {
  std::string name;     ///< A hub name, a Whisper folder, a Paraformer file or a preset.
  std::string weights;  ///< The same, or once it is downloaded its folder.
  Json config;
  AudioEncoder encoder;
  AudioSettings settings;
  Cmvn cmvn;

  /// model.encoder may also be a folder that save() wrote. Throws InputError.
  static EncoderSource open(const ModelSettings& model, const ProgressSink& progress);
  /// Those that save() noted in `folder`.
  static AudioSettings saved_settings(const std::filesystem::path& folder);

  [[nodiscard]] FeatureSettings features() const;
  void save(const std::filesystem::path& folder) const;
};

}  // namespace trainyard
