#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/description.h"
#include "text/piece.h"
#include "text/token.h"

namespace trainyard::text {

/// The "model" of tokenizer.json: a vocabulary, and the ranked merges that turn a word's characters into tokens.
class Bpe {
 public:
  explicit Bpe(const Description& description);
  // The index points into the spellings, which a move leaves in place and a copy would not.
  Bpe(Bpe&&) = default;
  Bpe& operator=(Bpe&&) = default;
  Bpe(const Bpe&) = delete;
  Bpe& operator=(const Bpe&) = delete;
  ~Bpe() = default;

  /// By id; empty where an id is unused.
  [[nodiscard]] const std::vector<std::string>& spellings() const { return spellings_; }
  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;

  /// Appends the word's tokens, in O(n log n).
  void encode(const Piece& word, LabelledTokens& tokens) const;

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token result = 0;
  };
  struct Symbol;

  void read_vocabulary(const Description& vocabulary);
  void read_merges(const Description& merges);
  [[nodiscard]] Token require(std::string_view spelling) const;
  [[nodiscard]] std::vector<Token> byte_tokens(std::string_view character) const;
  void spell_out(const Piece& word, std::vector<Symbol>& symbols) const;
  void merge(std::vector<Symbol>& symbols) const;

  std::vector<std::string> spellings_;
  std::unordered_map<std::string_view, Token> ids_;
  std::unordered_map<std::uint64_t, Merge> merges_;
  std::optional<Token> unknown_;
  bool fuse_unknown_;
  bool byte_fallback_;
  bool ignore_merges_;
};

}  // namespace trainyard::text
