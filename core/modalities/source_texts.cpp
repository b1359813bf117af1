#include "modalities/source_texts.h"

#include "base/encoding.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

std::string truncated(const std::string& text) {
  constexpr std::size_t kMaxBytes = 4000;
  return text.size() <= kMaxBytes ? text : text.substr(0, character_start(text, kMaxBytes)) + "…";
}

}  // namespace

std::vector<std::string> read_row_texts(const Recipe& recipe, const std::vector<SampleOrigin>& origins) {
  SourceTexts texts;
  for (const SampleOrigin& origin : origins) texts[origin.file][origin.line].clear();
  if (const auto find_texts = traits_of(recipe.task).find_source_texts) find_texts(recipe, texts);
  std::vector<std::string> result;
  result.reserve(origins.size());
  for (const SampleOrigin& origin : origins) result.push_back(truncated(texts[origin.file][origin.line]));
  return result;
}

}  // namespace trainyard
