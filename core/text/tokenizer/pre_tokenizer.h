#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/piece.h"
#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// A text and its current split into words. Reusing the object saves allocations.
struct Words {
  Piece piece;
  /// In order, and none is empty.
  std::vector<Span> spans;
  /// The storage behind `piece` once a step has rewritten the text.
  PieceBuffer rewritten;
  /// Scratch space for the next step's spans.
  std::vector<Span> next_spans;
};

/// The "pre_tokenizer" of tokenizer.json: splits text into words. No token crosses a word boundary.
class PreTokenizer {
 public:
  /// With `split_at_spaces`, words are also split before each run of metaspaces.
  PreTokenizer(const TokenizerJson& json, bool split_at_spaces);

  void split(const Piece& piece, Words& words) const;
  /// Whether the caller must apply append_byte_level() to each word. A final ByteLevel step defers that, so that it can
  /// be skipped for cached words.
  [[nodiscard]] bool defers_byte_level() const { return defers_byte_level_; }

 private:
  std::vector<std::function<void(Words&)>> steps_;
  bool defers_byte_level_ = false;
};

/// Appends `word`, mapped to the byte-level alphabet.
void append_byte_level(const Piece& word, PieceBuffer& byte_level_text);

/// Returns when a Metaspace component prepends a space: "always", "first" or "never".
std::string prepend_scheme(const TokenizerJson& metaspace);

}  // namespace trainyard::text
