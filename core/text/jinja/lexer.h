#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::jinja {

/// A lexical token of Jinja source. The name avoids confusion with the model's tokens.
struct Lexeme {
  /// A tag's delimiters ({{ }} {% %}) are symbols.
  enum class Kind : std::uint8_t { kText, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  /// For a string literal, its value with escapes resolved.
  std::string text;
  int line = 0;
};

/// Applies white-space control, with trim_blocks and lstrip_blocks on, and drops comments. Ends in a kEnd lexeme.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace trainyard::jinja
