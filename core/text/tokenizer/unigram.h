#pragma once

#include <optional>
#include <vector>

#include "text/tokenizer/model.h"
#include "text/tokenizer/prefix_tree.h"

namespace trainyard::text {

/// The Unigram model: splits a word into the tokens with the highest total score (Viterbi).
class Unigram : public Model {
 public:
  explicit Unigram(const TokenizerJson& json);

  void encode(const Piece& word, LabelledTokens& tokens) const override;

 private:
  struct Path;

  [[nodiscard]] std::vector<Path> best_paths(std::string_view text) const;
  void append_unknown(const Piece& piece, LabelledTokens& tokens) const;

  PrefixTree tree_;
  std::vector<double> scores_;
  Token unknown_ = 0;
  double unknown_score_ = 0;
};

}  // namespace trainyard::text
