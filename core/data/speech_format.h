#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audio/features.h"
#include "data/samples.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// How a speech model takes an utterance: its audio's tokens, then the prompt as a chat, then the transcript and the
/// token that ends a reply.
struct SpeechFormat {
  TextFormat text;
  FeatureSettings features;
  std::int64_t stack = 2;
  std::string prompt;  ///< The setting: asr, ast or the user's words.

  /// For a clip of this many samples at 16 kHz. Frames that do not fill a last token are dropped.
  [[nodiscard]] std::int64_t audio_tokens(std::int64_t samples) const {
    return features.frames(features.rows(samples)) / stack;
  }
  /// What follows the audio, up to where the transcript begins.
  [[nodiscard]] std::vector<Token> prompt_tokens() const;
  /// The transcript, and the token that ends a reply.
  [[nodiscard]] std::vector<Token> reply_tokens(std::string_view transcript) const;
};

}  // namespace trainyard
