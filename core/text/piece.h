#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace trainyard::text {

/// The bytes [begin, end) of a text.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - begin; }
};

/// A stretch of text on its way to becoming tokens. Every stage rewrites `marks` along with `text`, so a token knows
/// whether it came from supervised bytes however the text was normalized and cut.
struct Piece {
  static constexpr char kPlain = '.';
  static constexpr char kSupervised = '*';

  std::string text;
  /// One mark for each byte of `text`, or empty where none is supervised.
  std::string marks;
  bool opens_text = false;

  [[nodiscard]] bool supervised(Span span) const {
    return !marks.empty() &&
           std::string_view(marks).substr(span.begin, span.size()).find(kSupervised) != std::string::npos;
  }

  [[nodiscard]] Piece slice(Span span) const {
    return {.text = text.substr(span.begin, span.size()),
            .marks = supervised(span) ? marks.substr(span.begin, span.size()) : std::string(),
            .opens_text = opens_text && span.begin == 0};
  }

  /// Adds bytes that belong to whatever comes first.
  void prepend(std::string_view prefix) {
    text.insert(0, prefix);
    if (!marks.empty()) marks.insert(0, prefix.size(), marks.front());
  }

  /// Replaces each byte by `spell(byte)`.
  template <typename Spell>
  void respell(const Spell& spell) {
    std::string new_text;
    std::string new_marks;
    for (std::size_t i = 0; i < text.size(); ++i) {
      new_text += spell(text[i]);
      if (!marks.empty()) new_marks.resize(new_text.size(), marks[i]);
    }
    text = std::move(new_text);
    marks = std::move(new_marks);
  }
};

}  // namespace trainyard::text
