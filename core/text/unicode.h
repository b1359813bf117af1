#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// UTF-8 and Unicode helpers for the tokenizer and the Jinja interpreter.

namespace trainyard::text {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;
};

bool is_utf8(std::string_view text);

/// An invalid byte decodes as U+FFFD with size 1.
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

/// Converts each character on its own, ignoring context.
std::string lower_case(std::string_view text);
std::string upper_case(std::string_view text);

/// Maps a byte to the printable character that represents it in a byte-level BPE vocabulary (GPT-2's bytes_to_unicode),
/// and back. unicode_to_byte returns -1 for any other character.
const std::string& byte_to_unicode(unsigned char byte);
int unicode_to_byte(char32_t code);

}  // namespace trainyard::text
