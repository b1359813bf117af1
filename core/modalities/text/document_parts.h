#pragma once

#include <cstddef>
#include <vector>

#include "data/io/rows.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// Splits a long document into parts that can be tokenized in parallel, with the same ids as the whole document.
///
/// A cut is made at the end of a word, and only where the following text does not change the preceding tokens. Each
/// part starts with some context from before its cut, whose tokens are then removed. The tokenizer therefore sees the
/// same neighbours, and whatever it prepends to a text does not end up in the middle.
class DocumentParts {
 public:
  explicit DocumentParts(TextFormat format, std::size_t part_bytes = 1U << 18U);

  /// Emits the window's text, from its first non-blank line to its last, in parts. A short text is one ordinary row.
  void read(TextWindow& window, const RowSink& sink) const;

  /// Adds the tokenizer's BOS and EOS tokens to the first and last part, unless the text already has them.
  [[nodiscard]] std::vector<Token> encode(const RawRow& part) const;

  /// Tokenizes `text` part by part, and stops once it has `enough` tokens.
  [[nodiscard]] std::vector<Token> encode_whole(std::string_view text, std::size_t enough) const;

 private:
  /// Emits every part but the last, and stops early if `sink` returns false. Returns the bytes of context left.
  std::size_t emit_parts(TextWindow& window, const std::function<bool(RawRow)>& sink) const;
  [[nodiscard]] bool is_safe_cut(std::string_view text, std::size_t cut) const;
  [[nodiscard]] std::optional<std::size_t> find_cut(TextWindow& window, std::size_t from) const;

  TextFormat format_;
  std::size_t part_bytes_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
};

}  // namespace trainyard
