#include "text/added_tokens.h"

#include <algorithm>

#include "text/unicode.h"

namespace trainyard::text {

Description describe(const AddedToken& token) {
  return {{"id", token.id},          {"content", token.content}, {"single_word", token.single_word},
          {"lstrip", token.lstrip},  {"rstrip", token.rstrip},   {"normalized", token.normalized},
          {"special", token.special}};
}

void AddedTokenFinder::add(AddedToken token) {
  if (token.content.empty()) return;
  auto& tokens = by_first_byte_.at(static_cast<unsigned char>(token.content.front()));
  const auto place = std::ranges::partition_point(
      tokens, [&](const AddedToken& other) { return other.content.size() >= token.content.size(); });
  tokens.insert(place, std::move(token));
}

const AddedToken* AddedTokenFinder::opening(std::string_view text) const {
  for (const AddedToken& token : by_first_byte_.at(static_cast<unsigned char>(text.front()))) {
    if (text.starts_with(token.content)) return &token;
  }
  return nullptr;
}

std::vector<AddedTokenFinder::Section> AddedTokenFinder::split(std::string_view text) const {
  std::vector<Section> sections;
  std::size_t done = 0;
  for (std::size_t position = 0; position < text.size();) {
    const AddedToken* token = opening(text.substr(position));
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
    if (token->lstrip) span.begin = std::max(done, trim_right(before).size());
    if (token->rstrip) span.end = text.size() - trim_left(after).size();
    if (done < span.begin) sections.push_back({.span = {.begin = done, .end = span.begin}});
    if (span.begin < span.end) sections.push_back({.span = span, .id = token->id});
    done = span.end;
  }
  if (done < text.size()) sections.push_back({.span = {.begin = done, .end = text.size()}});
  return sections;
}

}  // namespace trainyard::text
