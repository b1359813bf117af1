#include "text/tokenizer/unigram.h"

#include <algorithm>

#include "text/unicode.h"

namespace trainyard::text {
namespace {

// The unknown token scores this much below the lowest score, as in sentencepiece.
constexpr double kUnknownPenalty = 10;

std::vector<std::string> read_vocab(const TokenizerJson& vocabulary) {
  std::vector<std::string> token_texts;
  for (const TokenizerJson& entry : vocabulary) token_texts.push_back(entry.at(0).get<std::string>());
  return token_texts;
}

}  // namespace

/// The last token of the best segmentation up to some byte.
struct Unigram::Path {
  std::optional<double> score;
  std::size_t begin = 0;
  Token id = 0;
};

Unigram::Unigram(const TokenizerJson& json) : Model(read_vocab(json.at("vocab")), flag(json, "byte_fallback")) {
  for (const TokenizerJson& entry : json.at("vocab")) scores_.push_back(entry.at(1).get<double>());
  const TokenizerJson& unknown = member(json, "unk_id");
  if (!unknown.is_number_unsigned() || unknown.get<std::size_t>() >= scores_.size()) {
    throw TokenizerError("A Unigram model needs an \"unk_id\" that is in its vocabulary.");
  }
  unknown_ = unknown.get<Token>();
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  for (Token id = 0; id < std::ssize(scores_); ++id) {
    if (!vocab()[id].empty()) tree_.add(vocab()[id], id);
  }
}

std::vector<Unigram::Path> Unigram::best_paths(std::string_view text) const {
  std::vector<Path> paths(text.size() + 1);
  for (std::size_t begin = 0; begin < text.size();) {
    const auto offer = [&](std::size_t size, Token id, double score) {
      Path& path = paths[begin + size];
      score += paths[begin].score.value_or(0);
      if (!path.score || score > *path.score) path = {.score = score, .begin = begin, .id = id};
    };
    const std::size_t character = first_character(text.substr(begin)).size;
    bool known = false;
    tree_.for_each_prefix(text.substr(begin), [&](std::size_t size, Token id) {
      offer(size, id, scores_[id]);
      known = known || size == character;
    });
    if (!known) offer(character, unknown_, unknown_score_);
    begin += character;
  }
  return paths;
}

void Unigram::append_unknown(const Piece& piece, LabelledTokens& tokens) const {
  const std::optional<Token> id = find(piece.text);
  if (id || !falls_back_to_bytes(piece.text)) {
    tokens.append(id.value_or(unknown_), piece.supervised());
    return;
  }
  for (std::size_t i = 0; i < piece.text.size(); ++i) {
    tokens.append(byte_token(piece.text[i]), piece.supervised({.begin = i, .end = i + 1}));
  }
}

void Unigram::encode(const Piece& word, LabelledTokens& tokens) const {
  const std::vector<Path> paths = best_paths(word.text);
  std::vector<std::pair<Span, Token>> found;
  for (std::size_t end = word.text.size(); end > 0; end = paths[end].begin) {
    const Path& path = paths[end];
    if (path.id == unknown_ && !found.empty() && found.back().second == unknown_) {
      found.back().first.begin = path.begin;
    } else {
      found.emplace_back(Span{.begin = path.begin, .end = end}, path.id);
    }
  }
  std::ranges::reverse(found);
  for (const auto& [span, id] : found) {
    if (id == unknown_) {
      append_unknown(word.slice(span), tokens);
    } else {
      tokens.append(id, word.supervised(span));
    }
  }
}

}  // namespace trainyard::text
