#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "text/unicode.h"

namespace trainyard::text {

TokenizerJson added_token_json(const AddedToken& token) {
  return {{"id", token.id},          {"content", token.content}, {"single_word", token.single_word},
          {"lstrip", token.lstrip},  {"rstrip", token.rstrip},   {"normalized", token.normalized},
          {"special", token.special}};
}

void AddedTokenFinder::add(AddedToken token) {
  if (token.content.empty()) return;
  tree_.add(token.content, static_cast<std::int32_t>(tokens_.size()));
  tokens_.push_back(std::move(token));
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  tree_.for_each_prefix(text, [&](std::size_t, std::int32_t index) { longest = &tokens_[index]; });
  return longest;
}

std::vector<AddedTokenFinder::Section> AddedTokenFinder::split(std::string_view text) const {
  std::vector<Section> sections;
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size();) {
    const AddedToken* token =
        tree_.has_key_starting_with(text[position]) ? longest_prefix(text.substr(position)) : nullptr;
    if (token == nullptr) {
      ++position;
      continue;
    }
    Span span{.begin = position, .end = position + token->content.size()};
    position = span.end;
    const std::string_view before = text.substr(0, span.begin);
    const std::string_view after = text.substr(span.end);
    if (token->single_word &&
        (is_word_character(last_character(before).code) || is_word_character(first_character(after).code))) {
      continue;
    }
    if (token->lstrip) span.begin = done + trim_right(before.substr(std::min(done, span.begin))).size();
    if (token->rstrip) span.end = text.size() - trim_left(text.substr(std::max(done, span.end))).size();
    if (done < span.begin) sections.push_back({.span = {.begin = done, .end = span.begin}});
    if (span.begin < span.end) sections.push_back({.span = span, .id = token->id});
    done = span.end;
  }
  if (done < text.size()) sections.push_back({.span = {.begin = done, .end = text.size()}});
  return sections;
}

}  // namespace trainyard::text
