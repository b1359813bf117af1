#pragma once

#include <cstdint>

#include "audio/features.h"

namespace trainyard {

/// The hyperparameters of a pre-norm audio encoder. It covers Whisper's encoder and Paraformer's (SANM).
struct AudioEncoder {
  FeatureSettings::Kind kind = FeatureSettings::Kind::kWhisper;
  std::int64_t num_features = 0;  ///< The size of one row of input features.
  std::int64_t hidden_size = 0;
  std::int64_t num_layers = 0;
  std::int64_t num_heads = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t fsmn_kernel_size = 0;  ///< Paraformer only: its depthwise convolution over the attention values.
  double norm_eps = 0;

  static constexpr std::int64_t kWhisperFrames = 1500;
  static constexpr std::int64_t kWhisperKernelSize = 3;

  [[nodiscard]] bool is_whisper() const { return kind == FeatureSettings::Kind::kWhisper; }
  /// The input size of the first layer. Paraformer has no convolutional stem.
  [[nodiscard]] std::int64_t stem_size() const { return is_whisper() ? hidden_size : num_features; }
};

}  // namespace trainyard
