#pragma once

#include <cstdint>

#include "audio/features.h"

namespace trainyard {

/// The one pre-norm encoder that Whisper's and Paraformer's (SANM) are settings of.
struct AudioEncoder {
  FeatureSettings::Kind kind = FeatureSettings::Kind::kWhisper;
  std::int64_t inputs = 0;  ///< The values in a row of features.
  std::int64_t width = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t mlp_width = 0;
  std::int64_t memory_taps = 0;  ///< Paraformer's: of the convolution over its values, beside attention.
  double norm_eps = 0;

  static constexpr std::int64_t kWhisperFrames = 1500;
  static constexpr std::int64_t kWhisperTaps = 3;

  [[nodiscard]] bool is_whisper() const { return kind == FeatureSettings::Kind::kWhisper; }
  /// Of what enters the first layer. Paraformer has no convolutions in front.
  [[nodiscard]] std::int64_t stem_width() const { return is_whisper() ? width : inputs; }
};

}  // namespace trainyard
