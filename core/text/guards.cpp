#include "text/guards.h"

#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::string_view kEscape = "\uFDD0";
constexpr std::string_view kDelimiterGuard = "\uFDD0\uFDD1";
constexpr std::string_view kTagGuard = "\uFDD0\uFDD2";
/// Stands for a message's own U+FDD0.
constexpr std::string_view kEscapedEscape = "\uFDD0\uFDD3";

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

void guard_each(std::string& text, const std::vector<std::string>& parts, std::string_view guard) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) continue;
    replace_all(text, part, std::string(part).insert(first_character(part).size, guard));
  }
}

}  // namespace

std::string guarded(std::string_view text, const std::vector<std::string>& delimiters,
                    const std::vector<std::string>& tags) {
  std::string result(text);
  replace_all(result, kEscape, kEscapedEscape);
  guard_each(result, delimiters, kDelimiterGuard);
  guard_each(result, tags, kTagGuard);
  return result;
}

std::string without_tag_guards(std::string rendering) {
  replace_all(rendering, kTagGuard, "");
  return rendering;
}

Piece unguarded(const Piece& piece, PieceBuffer& buffer) {
  if (piece.text.find(kEscape) == std::string_view::npos) return piece;
  buffer.clear();
  for (std::size_t at = 0; at < piece.text.size();) {
    const std::string_view next = piece.text.substr(at, kDelimiterGuard.size());
    const bool is_escape = next == kDelimiterGuard || next == kEscapedEscape;
    if (next != kDelimiterGuard) buffer.append(is_escape ? kEscape : next.substr(0, 1), piece, at);
    at += is_escape ? next.size() : 1;
  }
  return buffer.view(piece);
}

std::size_t find_last_unguarded(std::string_view text, std::string_view delimiter) {
  std::size_t at = text.rfind(delimiter);
  // The guard of a delimiter of one character follows it.
  while (at != std::string_view::npos && text.substr(at + delimiter.size()).starts_with(kDelimiterGuard)) {
    at = text.substr(0, at).rfind(delimiter);
  }
  return at;
}

}  // namespace trainyard::text
