#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/piece.h"
#include "text/token.h"
#include "text/tokenizer/prefix_tree.h"
#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// A token that is matched in the text as a unit, before pre-tokenization: the tokenizers library's AddedToken.
struct AddedToken {
  std::string content;
  Token id = 0;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  /// Matched in the normalized text instead of the raw text.
  bool normalized = false;
  bool special = false;
};

/// Returns the token as an entry of "added_tokens".
TokenizerJson added_token_json(const AddedToken& token);

/// Splits a text at added tokens, using leftmost-longest matching.
class AddedTokenFinder {
 public:
  /// Either an added token, including any white space that it strips, or the ordinary text between two.
  struct Section {
    Span span;
    std::optional<Token> id;
  };

  void add(AddedToken token);
  [[nodiscard]] std::vector<Section> split(std::string_view text) const;

 private:
  [[nodiscard]] const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  /// The tree's values are indexes into `tokens_`.
  PrefixTree tree_;
};

}  // namespace trainyard::text
