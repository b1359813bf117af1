#include "recipe/import/python_lines.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace trainyard {
namespace {

using enum PythonToken::Kind;

bool is_in_word(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter == '.' || letter >= 0x80;
}

class Scanner {
 public:
  Scanner(std::string_view text, std::filesystem::path file) : rest_(text), file_(std::move(file)) {}

  std::vector<PythonLine> lines() {
    std::vector<PythonLine> lines;
    std::size_t indent = 0;
    for (bool begins_line = true; !rest_.empty(); begins_line = take(1) == "\n") {
      if (begins_line) indent = rest_.find_first_not_of(" \t");
      PythonLine line{number_, indent};
      read_statement(line);
      if (!line.tokens.empty()) lines.push_back(std::move(line));
    }
    return lines;
  }

 private:
  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    number_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void read_statement(PythonLine& line) {
    std::int64_t depth = 0;
    while (!rest_.empty() && (depth > 0 || (rest_[0] != '\n' && rest_[0] != ';'))) {
      if (rest_[0] == '#') {
        take(rest_.find('\n'));
      } else if (rest_.starts_with("\\\n")) {
        take(2);
      } else if (std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
        take(1);
      } else {
        const PythonToken& token = line.tokens.emplace_back(read_token());
        if (token.is("(") || token.is("[") || token.is("{")) ++depth;
        if (token.is(")") || token.is("]") || token.is("}")) --depth;
      }
    }
    if (depth != 0) throw FileError(file_, line.number, "The brackets of this statement do not match.");
  }

  PythonToken read_token() {
    std::string word(take(std::ranges::find_if_not(rest_, is_in_word) - rest_.begin()));
    if (word.size() <= 2 && (rest_.starts_with('"') || rest_.starts_with('\'')) &&
        word.find_first_not_of("rRuUbBfF") == std::string::npos) {
      return read_string(word);
    }
    if (word.empty()) return {kPunctuation, std::string(take(1))};
    const bool has_exponent = std::isdigit(static_cast<unsigned char>(word[0])) != 0 &&
                              std::tolower(static_cast<unsigned char>(word.back())) == 'e';
    if (has_exponent && (rest_.starts_with('-') || rest_.starts_with('+')))
      word += take(rest_.find_first_not_of("0123456789", 1));
    return {kWord, word};
  }

  PythonToken read_string(const std::string& prefix) {
    constexpr std::string_view kEscapes = "\\'\"nt";
    constexpr std::string_view kEscaped = "\\'\"\n\t";
    const std::int64_t first_line = number_;
    const std::string_view quote = take(rest_.starts_with(std::string(3, rest_[0])) ? 3 : 1);
    const bool is_raw = prefix.find_first_of("rR") != std::string::npos;
    bool is_known = prefix.find_first_of("bBfF") == std::string::npos;
    std::string text;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty() || (rest_[0] == '\n' && quote.size() == 1)) {
        throw FileError(file_, first_line, "This string is never closed.");
      }
      const std::string_view piece = take(rest_[0] == '\\' ? 2 : 1);
      if (piece.size() == 1 || is_raw) {
        text += piece;
      } else if (const std::size_t escape = kEscapes.find(piece[1]); escape != std::string_view::npos) {
        text += kEscaped[escape];
      } else if (piece[1] != '\n') {
        is_known = false;
      }
    }
    take(quote.size());
    return is_known ? PythonToken{kString, text} : PythonToken{kOpaque};
  }

  std::string_view rest_;
  std::filesystem::path file_;
  std::int64_t number_ = 1;
};

}  // namespace

std::vector<PythonLine> python_lines(std::string_view text, const std::filesystem::path& file) {
  return Scanner(text, file).lines();
}

}  // namespace trainyard
