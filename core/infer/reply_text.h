#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/text_format.h"
#include "text/chat/thoughts.h"

namespace trainyard {

struct SettledText {
  std::string text;       ///< Valid UTF-8: invalid bytes are replaced by U+FFFD.
  bool stopped = false;   ///< Whether a stop string was found.
  std::size_t bytes = 0;  ///< How many of the given bytes `text` covers.
};

/// Returns a reply's text up to its first stop string. While the reply `may_grow`, a trailing partial stop string or
/// partial UTF-8 character is held back, so that streamed text never has to be retracted.
SettledText settle_text(std::string_view bytes, std::span<const std::string> stops, bool may_grow);

/// Detokenizes a reply as it grows, in constant time per token. The text is that of settle_text() on the whole reply,
/// with any reasoning in <think> tags.
class ReplyText {
 public:
  /// `format` and `stops` must outlive it.
  ReplyText(const TextFormat& format, std::span<const std::string> stops, std::span<const Token> prompt = {})
      : format_(&format), stops_(stops), thoughts_(format, prompt) {}

  /// Returns whether the reply has reached a stop string, after which nothing may be appended.
  bool append(Token token);
  /// Adds the text that was held back.
  void finish() { settle(/*may_grow=*/false); }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  bool settle(bool may_grow);

  const TextFormat* format_;
  std::span<const std::string> stops_;
  text::ThoughtReader thoughts_;
  /// The last few tokens. A token's bytes depend on those before it, since decoders strip a text's leading space.
  std::vector<Token> recent_;
  std::size_t recent_bytes_ = 0;
  std::string held_back_;
  std::string text_;
};

}  // namespace trainyard
