#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"
#include "text/token.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/prefix_tree.h"

namespace trainyard::text {

/// A token that is cut out of the text whole, before any merging.
struct AddedToken {
  std::string content;
  Token id = 0;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  /// Looked for after normalization rather than before.
  bool normalized = false;
  bool special = false;
};

/// As an entry of "added_tokens".
Description describe(const AddedToken& token);

/// Finds added tokens: the leftmost first, and there the longest.
class AddedTokenFinder {
 public:
  /// An added token with the white space that it swallows, or the ordinary text between two.
  struct Section {
    Span span;
    std::optional<Token> id;
  };

  void add(AddedToken token);
  [[nodiscard]] std::vector<Section> split(std::string_view text) const;

 private:
  [[nodiscard]] const AddedToken* opening(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  /// Its values are places in `tokens_`.
  PrefixTree tree_;
};

}  // namespace trainyard::text
