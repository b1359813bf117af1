#include "terminal/escaping.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

namespace trainyard {
namespace {

std::string hex_escape(unsigned char byte) { return fmt::format("\\x{:02x}", byte); }

bool is_continuation(unsigned char byte) { return std::countl_one(byte) == 1; }

/// The byte length of the UTF-8 sequence that begins with `lead`, or 1 if `lead` begins none.
std::size_t sequence_length(unsigned char lead) {
  const int ones = std::countl_one(lead);
  return ones >= 2 && ones <= 4 ? ones : 1;
}

/// Returns nothing for a stray byte, an overlong form, a surrogate, or a value beyond Unicode.
std::optional<unsigned> code_point_of(std::string_view bytes) {
  constexpr std::array<unsigned, 5> kMinCodePoint = {0, 0, 0x80, 0x800, 0x10000};
  unsigned code = static_cast<unsigned char>(bytes.front());
  if (bytes.size() == 1) return code < 0x80 ? std::optional(code) : std::nullopt;
  code &= 0x7FU >> bytes.size();
  for (const unsigned char byte : bytes.substr(1)) code = (code << 6U) | (byte & 0x3FU);
  if (code < kMinCodePoint.at(bytes.size()) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
    return std::nullopt;
  return code;
}

/// DEL and C1; the line and paragraph separators, embeddings and overrides; and the isolates.
bool is_high_control(unsigned code) {
  return (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Escaper::escape(std::string_view piece) {
  const std::string text = std::exchange(pending_, {}).append(piece);
  std::string shown;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t size = sequence_length(rest.front());
    const std::string_view bytes = rest.substr(0, size);
    const bool is_well_formed = std::ranges::all_of(bytes.substr(1), is_continuation);
    if (is_well_formed && bytes.size() < size) {
      pending_ = rest;
      break;
    }
    const std::optional<unsigned> code = is_well_formed ? code_point_of(bytes) : std::nullopt;
    if (!code || (*code < ' ' && *code != '\n' && *code != '\t')) {
      shown += hex_escape(rest.front());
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
  for (const char byte : std::exchange(pending_, {})) shown += hex_escape(byte);
  return shown;
}

std::string escaped(std::string_view text) {
  Escaper escaper;
  const std::string head = escaper.escape(text);
  return head + escaper.finish();
}

}  // namespace trainyard
