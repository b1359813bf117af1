#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/model.h"
#include "text/tokenizer/pair_table.h"

namespace trainyard::text {

/// The BPE model: applies merges to a word's characters in rank order, in O(n log n).
class Bpe : public Model {
 public:
  explicit Bpe(const TokenizerJson& json);

  void encode(const Piece& word, LabelledTokens& tokens) const override;
  [[nodiscard]] bool never_merges_across_words() const override;

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token result = 0;
  };
  struct Symbol;

  void index_characters();
  void read_merges(const TokenizerJson& merges);
  [[nodiscard]] Token require(std::string_view token_text) const;
  void split_into_symbols(const Piece& word, std::vector<Symbol>& symbols) const;
  void merge(std::vector<Symbol>& symbols) const;

  /// The id of each single-character token, indexed by code point.
  std::vector<std::optional<Token>> characters_;
  PairTable<Merge> merges_;
  std::optional<Token> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
  bool merges_across_words_ = false;
};

}  // namespace trainyard::text
