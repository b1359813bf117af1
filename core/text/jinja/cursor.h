#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/value.h"

namespace trainyard::jinja {

/// The parsers' position in the lexeme stream. A "word" here is a name or a symbol.
class Cursor {
 public:
  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  [[nodiscard]] const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
  }
  [[nodiscard]] bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  [[nodiscard]] bool at(std::string_view word, std::size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.kind == Lexeme::Kind::kName || next.kind == Lexeme::Kind::kSymbol) && next.text == word;
  }
  [[nodiscard]] bool at_any(std::initializer_list<std::string_view> words, std::size_t ahead = 0) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word, ahead); });
  }

  const Lexeme& take() { return lexemes_[std::min(position_++, lexemes_.size() - 1)]; }
  bool accept(std::string_view word) {
    const bool found = at(word);
    if (found) take();
    return found;
  }
  void expect(const std::string& word) {
    if (!accept(word)) expected("'" + word + "'");
  }
  std::string take_name() {
    if (!at(Lexeme::Kind::kName)) expected("a name");
    return take().text;
  }

  [[noreturn]] void expected(const std::string& wanted) const {
    const std::string found = at(Lexeme::Kind::kEnd) ? "the end of the template" : "'" + peek().text + "'";
    throw Error("Expected " + wanted + " but found " + found + ".", peek().line);
  }

  /// Runs `parse` one level deeper, so that no template can overflow the stack.
  template <typename Parse>
  auto nested(const Parse& parse) {
    constexpr int kMaxDepth = 100;
    if (++depth_ > kMaxDepth) throw Error("The template is nested too deeply.", peek().line);
    auto parsed = parse();
    --depth_;
    return parsed;
  }

 private:
  std::vector<Lexeme> lexemes_;
  std::size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace trainyard::jinja
