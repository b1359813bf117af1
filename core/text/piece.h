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

  std::string_view text;
  /// One mark for each byte of `text`, or empty where none is supervised.
  std::string_view marks;
  bool opens_text = false;
  /// It goes on from the piece before it, so no space is put between them.
  bool continues = false;

  [[nodiscard]] bool supervised(Span span) const {
    return !marks.empty() && marks.substr(span.begin, span.size()).find(kSupervised) != std::string::npos;
  }
  [[nodiscard]] bool supervised() const { return supervised({.end = text.size()}); }

  [[nodiscard]] Piece slice(Span span) const {
    return {.text = text.substr(span.begin, span.size()),
            .marks = marks.empty() ? marks : marks.substr(span.begin, span.size()),
            .opens_text = opens_text && span.begin == 0,
            .continues = continues && span.begin == 0};
  }
};

/// Holds what a stage has rewritten.
struct PieceBuffer {
  std::string text;
  std::string marks;

  /// Adds bytes that stand for the byte at `position` of `source`.
  void append(std::string_view bytes, const Piece& source, std::size_t position) {
    text += bytes;
    if (!source.marks.empty()) marks.resize(text.size(), source.marks[position]);
  }

  /// Adds `spell(byte)` for each byte of `source`.
  template <typename Spell>
  void append_respelled(const Piece& source, const Spell& spell) {
    for (std::size_t i = 0; i < source.text.size(); ++i) append(spell(source.text[i]), source, i);
  }

  void clear() {
    text.clear();
    marks.clear();
  }

  /// As the piece that takes the place of `source`.
  [[nodiscard]] Piece view(const Piece& source) const {
    return {.text = text, .marks = marks, .opens_text = source.opens_text, .continues = source.continues};
  }
};

}  // namespace trainyard::text
