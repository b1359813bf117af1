#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/encoding.h"

namespace trainyard::text {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

utf8proc_int32_t as_int(char32_t code) { return static_cast<utf8proc_int32_t>(code); }

/// Printable Latin-1 bytes map to themselves; the other 68 map to the code points from 256 up.
struct ByteAlphabet {
  std::array<std::string, 256> characters_by_byte;
  std::array<int, 256 + 68> bytes{};

  ByteAlphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const char32_t code = printable ? static_cast<char32_t>(byte) : spare++;
      characters_by_byte.at(byte) = to_utf8(code);
      bytes.at(code) = byte;
    }
  }
};

const ByteAlphabet& byte_alphabet() {
  static const ByteAlphabet alphabet;
  return alphabet;
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  if (static_cast<unsigned char>(text[0]) < 0x80) return {.code = static_cast<char32_t>(text[0]), .size = 1};
  utf8proc_int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  if (size <= 0) return {.code = kReplacement, .size = 1};
  return {.code = static_cast<char32_t>(code), .size = static_cast<std::size_t>(size)};
}

Character last_character(std::string_view text) {
  if (text.empty()) return {};
  std::size_t begin = text.size() - 1;
  while (begin > 0 && (static_cast<unsigned char>(text[begin]) & 0xC0U) == 0x80) --begin;
  return first_character(text.substr(begin));
}

bool is_utf8(std::string_view text) { return !find_invalid_utf8(text); }

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> all;
  while (!text.empty()) {
    all.push_back(text.substr(0, first_character(text).size));
    text.remove_prefix(all.back().size());
  }
  return all;
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(as_int(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const auto category = utf8proc_category(as_int(code));
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_python_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

bool is_word_character(char32_t code) {
  const auto category = utf8proc_category(as_int(code));
  const bool joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         joiner;
}

std::string_view trim_left(std::string_view text, const CharacterTest& unwanted) {
  while (!text.empty() && unwanted(first_character(text).code)) text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view trim_right(std::string_view text, const CharacterTest& unwanted) {
  while (!text.empty() && unwanted(last_character(text).code)) text.remove_suffix(last_character(text).size);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lowered;
  for (const std::string_view character : characters(text)) {
    lowered += character == "İ" ? "i\u0307" : to_utf8(utf8proc_tolower(as_int(first_character(character).code)));
  }
  return lowered;
}

std::string upper_case(std::string_view text) {
  std::string raised;
  for (const std::string_view character : characters(text)) {
    raised += character == "ß" ? "SS" : to_utf8(utf8proc_toupper(as_int(first_character(character).code)));
  }
  return raised;
}

const std::string& byte_to_unicode(unsigned char byte) { return byte_alphabet().characters_by_byte.at(byte); }

int unicode_to_byte(char32_t code) { return code < byte_alphabet().bytes.size() ? byte_alphabet().bytes.at(code) : -1; }

}  // namespace trainyard::text
