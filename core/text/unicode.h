#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::text {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;
};

bool is_utf8(std::string_view text);

/// A byte that begins no character reads as U+FFFD of size 1.
Character first_character(std::string_view text);
Character last_character(std::string_view text);
std::vector<std::string_view> characters(std::string_view text);
std::string to_utf8(char32_t code);

/// Unicode's White_Space.
bool is_white_space(char32_t code);
/// Python's str.isspace(), which adds the four ASCII separators.
bool is_python_space(char32_t code);
/// A regular expression's \w.
bool is_word_character(char32_t code);

using CharacterTest = std::function<bool(char32_t)>;
std::string_view trim_left(std::string_view text, const CharacterTest& unwanted = is_white_space);
std::string_view trim_right(std::string_view text, const CharacterTest& unwanted = is_white_space);

/// Character by character, without regard to context.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// The printable character by which a byte-level vocabulary spells `byte`, and back (-1 if it spells none).
const std::string& byte_spelling(unsigned char byte);
int spelled_byte(char32_t code);

}  // namespace trainyard::text
