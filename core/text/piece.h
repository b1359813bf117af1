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

/// A substring passing through the tokenizer pipeline, with its loss mask. Every stage rewrites `mask` along with
/// `text`, so a token's label is right however the text was normalized and split.
struct Piece {
  static constexpr char kPlain = '.';
  static constexpr char kSupervised = '*';

  std::string_view text;
  /// One entry per byte of `text`, or empty if no byte is supervised.
  std::string_view mask;
  bool starts_text = false;
  /// The piece continues the previous one, so no prefix space is added.
  bool continues = false;

  [[nodiscard]] bool supervised(Span span) const {
    return !mask.empty() && mask.substr(span.begin, span.size()).find(kSupervised) != std::string::npos;
  }
  [[nodiscard]] bool supervised() const { return supervised({.end = text.size()}); }

  [[nodiscard]] Piece slice(Span span) const {
    return {.text = text.substr(span.begin, span.size()),
            .mask = mask.empty() ? mask : mask.substr(span.begin, span.size()),
            .starts_text = starts_text && span.begin == 0,
            .continues = continues && span.begin == 0};
  }
};

/// Owns the text and mask that a pipeline stage has rewritten.
struct PieceBuffer {
  std::string text;
  std::string mask;

  /// Appends `bytes`, with the mask entry of the byte at `position` in `source`.
  void append(std::string_view bytes, const Piece& source, std::size_t position) {
    text += bytes;
    if (!source.mask.empty()) mask.resize(text.size(), source.mask[position]);
  }

  /// Appends `map(byte)` for each byte of `source`.
  template <typename Map>
  void append_mapped(const Piece& source, const Map& map) {
    for (std::size_t i = 0; i < source.text.size(); ++i) append(map(source.text[i]), source, i);
  }

  void clear() {
    text.clear();
    mask.clear();
  }

  /// Returns the buffer as a piece that replaces `source`.
  [[nodiscard]] Piece view(const Piece& source) const {
    return {.text = text, .mask = mask, .starts_text = source.starts_text, .continues = source.continues};
  }
};

}  // namespace trainyard::text
