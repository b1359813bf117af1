#include "terminal/escaping.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace trainyard {
namespace {

std::string spelled(unsigned char byte) { return fmt::format("\\x{:02x}", byte); }

bool continues(unsigned char byte) { return std::countl_one(byte) == 1; }

/// Of the character that begins with `lead`. 1 if none does.
std::size_t size_from(unsigned char lead) {
  const int ones = std::countl_one(lead);
  return ones >= 2 && ones <= 4 ? ones : 1;
}

/// Empty for a stray byte, an overlong form, a surrogate, or a value past Unicode.
std::optional<unsigned> code_of(std::string_view bytes) {
  constexpr std::array<unsigned, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  unsigned code = static_cast<unsigned char>(bytes.front());
  if (bytes.size() == 1) return code < 0x80 ? std::optional(code) : std::nullopt;
  code &= 0x7FU >> bytes.size();
  for (const unsigned char byte : bytes.substr(1)) code = (code << 6U) | (byte & 0x3FU);
  if (code < kLeast.at(bytes.size()) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return std::nullopt;
  return code;
}

/// DEL and C1; the line and paragraph separators, embeddings and overrides; and the isolates.
bool is_high_control(unsigned code) {
  return (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Escaper::take(std::string_view piece) {
  const std::string text = std::exchange(waiting_, {}).append(piece);
  std::string shown;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t size = size_from(rest.front());
    const std::string_view bytes = rest.substr(0, size);
    const bool is_unbroken = std::ranges::all_of(bytes.substr(1), continues);
    if (is_unbroken && bytes.size() < size) {
      waiting_ = rest;
      break;
    }
    const std::optional<unsigned> code = is_unbroken ? code_of(bytes) : std::nullopt;
    if (!code || (*code < ' ' && *code != '\n' && *code != '\t')) {
      shown += spelled(rest.front());
    } else if (is_high_control(*code)) {
      shown += fmt::format("\\u{:04x}", *code);
    } else {
      shown += bytes;
    }
    rest.remove_prefix(code ? size : 1);
  }
  return shown;
}

std::string Escaper::finish() {
  std::string shown;
  for (const char byte : std::exchange(waiting_, {})) shown += spelled(byte);
  return shown;
}

std::string escaped(std::string_view text) {
  Escaper escaper;
  const std::string whole = escaper.take(text);
  return whole + escaper.finish();
}

}  // namespace trainyard
