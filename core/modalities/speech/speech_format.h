#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audio/features.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// The layout of a speech sample: audio tokens, then the prompt as a chat, then the transcript and the end-of-turn
/// token.
struct SpeechFormat {
  TextFormat text;
  FeatureSettings features;
  std::int64_t stack = 2;
  std::string prompt;  ///< model.audio.prompt: asr, ast or custom text.

  /// The number of audio tokens for a clip of this many samples at 16 kHz. Leftover frames are dropped.
  [[nodiscard]] std::int64_t audio_tokens(std::int64_t samples) const {
    return features.frames(features.rows(samples)) / stack;
  }
  /// The tokens between the audio and the transcript.
  [[nodiscard]] std::vector<Token> prompt_tokens() const;
  /// The transcript's tokens, followed by the end-of-turn token.
  [[nodiscard]] std::vector<Token> reply_tokens(std::string_view transcript) const;
};

}  // namespace trainyard
