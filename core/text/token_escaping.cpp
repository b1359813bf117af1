#include "text/token_escaping.h"

#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::string_view kEscapeLead = "\uFDD0";
constexpr std::string_view kDelimiterEscape = "\uFDD0\uFDD1";
constexpr std::string_view kTagEscape = "\uFDD0\uFDD2";
/// Encodes a U+FDD0 that the message itself contains.
constexpr std::string_view kEscapedLead = "\uFDD0\uFDD3";

/// Replaces each `part` of `text` by `replacement`.
void replace_all(std::string& text, std::string_view part, std::string_view replacement) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, done)) {
    result.append(text, done, at - done).append(replacement);
    done = at + part.size();
  }
  if (done > 0) text = std::move(result.append(text, done));
}

void escape_each(std::string& text, const std::vector<std::string>& parts, std::string_view escape) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) continue;
    replace_all(text, part, std::string(part).insert(first_character(part).size, escape));
  }
}

}  // namespace

std::string escape_tokens(std::string_view text, const std::vector<std::string>& delimiters,
                          const std::vector<std::string>& tags) {
  std::string result(text);
  replace_all(result, kEscapeLead, kEscapedLead);
  escape_each(result, delimiters, kDelimiterEscape);
  escape_each(result, tags, kTagEscape);
  return result;
}

std::string unescape_tags(std::string rendering) {
  replace_all(rendering, kTagEscape, "");
  return rendering;
}

Piece unescape_tokens(const Piece& piece, PieceBuffer& buffer) {
  if (piece.text.find(kEscapeLead) == std::string_view::npos) return piece;
  buffer.clear();
  for (std::size_t at = 0; at < piece.text.size();) {
    const std::string_view next = piece.text.substr(at, kDelimiterEscape.size());
    const bool is_escape = next == kDelimiterEscape || next == kEscapedLead;
    if (next != kDelimiterEscape) buffer.append(is_escape ? kEscapeLead : next.substr(0, 1), piece, at);
    at += is_escape ? next.size() : 1;
  }
  return buffer.view(piece);
}

std::size_t find_last_unescaped(std::string_view text, std::string_view delimiter) {
  std::size_t at = text.rfind(delimiter);
  // A one-character delimiter is followed by its escape.
  while (at != std::string_view::npos && text.substr(at + delimiter.size()).starts_with(kDelimiterEscape)) {
    at = text.substr(0, at).rfind(delimiter);
  }
  return at;
}

}  // namespace trainyard::text
