#pragma once

#include <cstddef>
#include <vector>

#include "data/rows.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// Cuts a long document into parts that can be tokenised side by side, with the ids that the whole would have.
///
/// A cut lies at the end of a word, and only where the tokenizer shows that the text after it leaves the tokens before
/// it unchanged. Each part repeats the text before its cut, whose tokens are then taken off: so the tokenizer sees the
/// same neighbours, and what it adds to the start of a text does not land in the middle.
class DocumentParts {
 public:
  explicit DocumentParts(TextFormat format, std::size_t part_bytes = 1U << 18U);

  /// The window's text from its first line that is not blank to its last. A short one is a single, ordinary row.
  void read(TextWindow& window, const RowSink& sink) const;

  /// The special tokens around a text go to the first part and the last, unless the text has them already.
  [[nodiscard]] std::vector<Token> encode(const RawRow& part) const;

  /// A row's text, part by part, until that has given `enough` tokens.
  [[nodiscard]] std::vector<Token> encode_whole(std::string_view text, std::size_t enough) const;

 private:
  /// Gives every part but the last, and stops early once `sink` returns false. Returns the context that is left.
  std::size_t give_parts(TextWindow& window, const std::function<bool(RawRow)>& sink) const;
  [[nodiscard]] bool is_safe_cut(std::string_view text, std::size_t cut) const;
  [[nodiscard]] std::optional<std::size_t> find_cut(TextWindow& window, std::size_t from) const;

  TextFormat format_;
  std::size_t part_bytes_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
};

}  // namespace trainyard
