#include "text/jinja/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "text/jinja/value.h"
#include "text/unicode.h"

namespace trainyard::jinja {
namespace {

using Kind = Lexeme::Kind;

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }

std::string_view skip_space(std::string_view source) { return text::trim_left(source, text::is_python_space); }

/// Jinja reads every kind of line end as \n, and drops one at the end of the source.
std::string with_plain_line_ends(std::string_view source) {
  std::string plain;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) plain += source[i] == '\r' ? '\n' : source[i];
  }
  if (plain.ends_with('\n')) plain.pop_back();
  return plain;
}

/// If `tag` is a statement that consists only of `word`, returns the text after the word.
std::string_view after_lone_word(std::string_view tag, std::string_view word) {
  if (!tag.starts_with("{%")) return {};
  tag = skip_space(tag.substr(tag.starts_with("{%-") || tag.starts_with("{%+") ? 3 : 2));
  if (!tag.starts_with(word)) return {};
  tag = skip_space(tag.substr(word.size()));
  return tag.starts_with("%}") || tag.starts_with("-%}") || tag.starts_with("+%}") ? tag : std::string_view();
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      std::size_t tag = rest_.find('{');
      while (tag != std::string::npos && rest_.substr(tag + 1, 1).find_first_of("{%#") == std::string::npos) {
        tag = rest_.find('{', tag + 1);
      }
      read_text(std::min(tag, rest_.size()));
      if (rest_.starts_with("{#")) {
        read_comment();
      } else if (!after_lone_word(rest_, "raw").empty()) {
        read_raw();
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    emit(Kind::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  void emit(Kind kind, std::string_view text) {
    lexemes_.push_back({.kind = kind, .text = std::string(text), .line = line_});
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_up_to(std::string_view tail) { return take(rest_.size() - tail.size()); }

  bool accept(std::string_view wanted) { return rest_.starts_with(wanted) && !take(wanted.size()).empty(); }

  void read_text(std::size_t size) {
    std::string_view content = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size);
    const std::string_view sign = tag.size() > 2 ? tag.substr(2, 1) : "";
    if (sign == "-") {
      content = text::trim_right(content, text::is_python_space);
    } else if (!tag.empty() && sign != "+" && !tag.starts_with("{{")) {
      const std::size_t line_start = content.rfind('\n') + 1;
      const std::size_t offset = source_.size() - rest_.size();
      const bool own_line = line_start > 0 || offset == 0 || source_[offset - 1] == '\n';
      if (own_line && skip_space(content.substr(line_start)).empty()) content = content.substr(0, line_start);
    }
    if (!content.empty()) emit(Kind::kText, content);
    take(size);
  }

  /// Takes `closer` with its sign and the white space that it removes.
  bool accept_closer(const std::string& closer) {
    const bool statement = closer != "}}";
    if (accept("-" + closer)) {
      take_up_to(skip_space(rest_));
      return true;
    }
    if (statement && accept("+" + closer)) return true;
    if (!accept(closer)) return false;
    if (statement) accept("\n");
    return true;
  }

  void take_opener() {
    take(2);
    if (!accept("-")) accept("+");
  }

  void read_comment() {
    const int line = line_;
    take_opener();
    while (!accept_closer("#}")) {
      if (take(1).empty()) throw Error("This comment is never closed.", line);
    }
  }

  void read_raw() {
    take_up_to(after_lone_word(rest_, "raw"));
    if (!accept("%}")) accept_closer("%}");
    std::size_t end = 0;
    while (after_lone_word(rest_.substr(end), "endraw").empty()) {
      if (++end > rest_.size()) throw Error("This 'raw' has no 'endraw'.", line_);
    }
    read_text(end);
    take_up_to(after_lone_word(rest_, "endraw"));
    accept_closer("%}");
  }

  void read_tag() {
    const int line = line_;
    const std::string closer = rest_.starts_with("{{") ? "}}" : "%}";
    emit(Kind::kSymbol, rest_.substr(0, 2));
    take_opener();
    int open_braces = 0;
    for (take_up_to(skip_space(rest_)); open_braces > 0 || !accept_closer(closer); take_up_to(skip_space(rest_))) {
      if (rest_.empty()) throw Error(fmt::format("This tag has no '{}'.", closer), line);
      open_braces += (rest_.front() == '{' ? 1 : 0) - (rest_.front() == '}' ? 1 : 0);
      read_lexeme();
    }
    lexemes_.push_back({.kind = Kind::kSymbol, .text = closer, .line = lexemes_.back().line});
  }

  void read_lexeme() {
    const char32_t next = text::first_character(rest_).code;
    if (next == '"' || next == '\'') {
      read_string();
    } else if (is_digit(next)) {
      read_number();
    } else if (text::is_word_character(next)) {
      emit(Kind::kName, take_up_to(text::trim_left(rest_, text::is_word_character)));
    } else {
      const auto pairs = {"//", "**", "==", "!=", "<=", ">="};
      const bool pair = std::ranges::any_of(pairs, [&](const char* symbol) { return rest_.starts_with(symbol); });
      emit(Kind::kSymbol, take(pair ? 2 : text::first_character(rest_).size));
    }
  }

  /// Takes `lead` and the digits after it, if there are any.
  std::string take_digits_after(std::string_view lead) {
    std::string digits;
    while (rest_.starts_with(lead) && rest_.size() > lead.size() && is_digit(rest_[lead.size()])) {
      digits += take_up_to(text::trim_left(rest_.substr(lead.size()), is_digit));
      lead = "_";
    }
    std::erase(digits, '_');
    return digits;
  }

  void read_number() {
    const std::string whole = take_digits_after("");
    // In `rows.0.1` the numbers are indexes.
    const bool index = lexemes_.back().kind == Kind::kSymbol && lexemes_.back().text == ".";
    std::string fraction = index ? "" : take_digits_after(".");
    for (const char* lead : {"e", "e-", "e+", "E", "E-", "E+"}) fraction += take_digits_after(lead);
    emit(fraction.empty() ? Kind::kInteger : Kind::kFloat, whole + fraction);
  }

  void read_string() {
    const int line = line_;
    const std::string_view quote = take(1);
    std::string content;
    while (!accept(quote)) {
      if (rest_.empty()) throw Error("This string is never closed.", line);
      content += accept("\\") ? read_escape() : std::string(take(1));
    }
    emit(Kind::kString, content);
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "ntrabfv\\'\"";
    constexpr std::string_view kMeanings = "\n\t\r\a\b\f\v\\'\"";
    if (rest_.empty() || accept("\n")) return {};
    if (kLetters.find(rest_.front()) != std::string::npos) return {kMeanings[kLetters.find(take(1))]};
    if (accept("x")) return read_code_point(2, 16);
    if (accept("u")) return read_code_point(4, 16);
    if (accept("U")) return read_code_point(8, 16);
    if (accept("N")) throw Error("The escape \\N is not supported.", line_);
    const std::size_t octal_digits = std::min<std::size_t>(3, rest_.find_first_not_of("01234567"));
    return octal_digits > 0 ? read_code_point(octal_digits, 8) : "\\";
  }

  std::string read_code_point(std::size_t size, int base) {
    const std::string_view digits = take(size);
    std::uint32_t code = 0;
    const bool whole = std::from_chars(digits.begin(), digits.end(), code, base).ptr == digits.end();
    if (!whole || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      throw Error("This string has an invalid escape sequence.", line_);
    }
    return text::to_utf8(code);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (!text::is_utf8(source)) throw Error("The template is not valid UTF-8.", 1);
  return Lexer(with_plain_line_ends(source)).run();
}

}  // namespace trainyard::jinja
