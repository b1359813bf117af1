#include "audio/error_rate.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "base/encoding.h"

namespace trainyard {
namespace {

/// Applies NFKC and case folding. Each invalid UTF-8 byte in a model's output counts as one character.
std::u32string folded_letters(std::string_view bytes) {
  std::string text;
  while (const auto invalid = find_invalid_utf8(bytes)) {
    text.append(bytes.substr(0, *invalid)).append("\uFFFD");
    bytes.remove_prefix(*invalid + 1);
  }
  text.append(bytes);
  utf8proc_uint8_t* folded = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &folded,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD));  // NOLINT(*EnumCast*)
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(folded, std::free);
  if (size < 0) throw std::bad_alloc();
  std::u32string letters;
  for (utf8proc_ssize_t offset = 0; offset < size;) {
    utf8proc_int32_t letter = 0;
    offset += utf8proc_iterate(folded + offset, size - offset, &letter);
    letters.push_back(letter);
  }
  return letters;
}

bool is_word_separator(char32_t letter) {
  const std::string_view category = utf8proc_category_string(static_cast<utf8proc_int32_t>(letter));
  return category[0] == 'P' || category[0] == 'Z' || category == "Cc";
}

/// Kana, Han and Hangul.
bool is_single_character_word(char32_t letter) {
  constexpr std::array<std::pair<char32_t, char32_t>, 6> kRanges = {
      {{0x3040, 0x30FF}, {0x3400, 0x4DBF}, {0x4E00, 0x9FFF}, {0xAC00, 0xD7A3}, {0xF900, 0xFAFF}, {0x20000, 0x3FFFF}}};
  return std::ranges::any_of(kRanges,
                             [&](const auto& range) { return letter >= range.first && letter <= range.second; });
}

std::vector<std::u32string> words_of(std::string_view text) {
  std::vector<std::u32string> words;
  bool is_in_word = false;
  for (const char32_t letter : folded_letters(text)) {
    if (letter == U'\'' || letter == U'\u2019') continue;  // "don't" is one word.
    if (is_word_separator(letter)) {
      is_in_word = false;
      continue;
    }
    if (!is_in_word || is_single_character_word(letter)) words.emplace_back();
    words.back().push_back(letter);
    is_in_word = !is_single_character_word(letter);
  }
  return words;
}

std::u32string joined(const std::vector<std::u32string>& words) {
  return std::accumulate(words.begin(), words.end(), std::u32string());
}

template <typename Items>
void count_edits(const Items& reference, const Items& hypothesis, ErrorCount& count) {
  std::vector<std::int64_t> costs(hypothesis.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const auto& item : reference) {
    std::int64_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i) {
      const std::int64_t replaced = diagonal + (item == hypothesis[i - 1] ? 0 : 1);
      diagonal = costs[i];
      costs[i] = std::min({replaced, costs[i] + 1, costs[i - 1] + 1});
    }
  }
  count.edits += costs.back();
  count.reference += std::ssize(reference);
}

}  // namespace

double ErrorCount::rate() const {
  return static_cast<double>(edits) / static_cast<double>(std::max<std::int64_t>(reference, 1));
}

void ErrorRates::add(std::string_view reference, std::string_view hypothesis) {
  const std::vector<std::u32string> reference_words = words_of(reference);
  const std::vector<std::u32string> hypothesis_words = words_of(hypothesis);
  count_edits(reference_words, hypothesis_words, words);
  count_edits(joined(reference_words), joined(hypothesis_words), characters);
}

}  // namespace trainyard
