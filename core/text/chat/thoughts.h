#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "text/token.h"

// The ways in which a reply sets its reasoning apart from its answer. Everything outside the tokens themselves, such as
// a chat's history, a prediction or a score, sees the reasoning in <think> tags.

namespace trainyard {
class TextFormat;
}

namespace trainyard::text {

constexpr std::string_view kThinkOpen = "<think>";
constexpr std::string_view kThinkClose = "</think>";

struct ThoughtSyntax {
  std::string_view opening = "<think>\n";
  std::string_view closing = "\n</think>\n\n";
  /// After this, the model answers without reasoning.
  std::string_view no_thoughts = "<think>\n\n</think>\n\n";

  /// Returns the syntax that a template's source uses: gpt-oss's channels, Gemma 4's, or else <think> tags.
  static ThoughtSyntax of_template(std::string_view source);

  [[nodiscard]] bool has_think_tags() const { return opening.starts_with(kThinkOpen); }
  /// Returns what precedes the answer in a reply with this reasoning, which may be empty.
  [[nodiscard]] std::string block(std::string_view reasoning) const;
  /// Whether the prompt ends by opening the reasoning, so that the reply only closes it.
  [[nodiscard]] bool is_opened_by(std::string_view prompt) const;
  /// Whether the prompt ends with reasoning that is already closed, which turns thinking off.
  [[nodiscard]] bool is_closed_by(std::string_view prompt) const;
};

/// Rewrites the reasoning at the start of a reply in <think> tags, as the reply grows.
class ThoughtReader {
 public:
  /// If the prompt `is_opened`, the text begins with the <think> that the reply lacks.
  explicit ThoughtReader(const ThoughtSyntax& syntax, bool is_opened = false);
  /// For the reply that follows `prompt`.
  ThoughtReader(const TextFormat& format, std::span<const Token> prompt);

  /// Returns the next part of the text. While the reply `may_grow`, the start of a possible tag is held back.
  std::string read(std::string_view more, bool may_grow = false);

 private:
  enum class Place : std::uint8_t { kBeforeMessage, kInThoughts, kInAnswer };

  /// Each returns false if it needs more of the reply.
  bool read_header(bool may_grow);
  bool read_thoughts(bool may_grow);
  void pass(std::size_t bytes);

  ThoughtSyntax syntax_;
  Place place_;
  std::string held_back_;
  std::string ready_;
  bool ends_line_ = true;
};

}  // namespace trainyard::text
