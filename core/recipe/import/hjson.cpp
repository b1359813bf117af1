#include "recipe/import/hjson.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr int kMaxDepth = 32;
constexpr int kMaxValues = 10'000;
constexpr std::string_view kSpaces = " \t\r\n";

std::string_view trimmed_end(std::string_view text) { return text.substr(0, text.find_last_not_of(kSpaces) + 1); }

class Parser {
 public:
  Parser(std::string_view text, std::filesystem::path file) : text_(text), rest_(text), file_(std::move(file)) {}

  Json document() {
    skip_whitespace();
    if (rest_.empty()) fail("The file is empty.");
    if (rest_.starts_with('[')) fail("This is a list, but a config is an object in braces.");
    // The outer braces are optional.
    Json root = take('{') ? members(1, '}') : members(1, std::nullopt);
    skip_whitespace();
    if (!rest_.empty()) fail("There is text after the end of the config. Is there one closing brace too many?");
    return root;
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw FileError(file_, 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n'), problem);
  }

  std::string_view consume(std::size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_whitespace() {
    while (true) {
      consume(rest_.find_first_not_of(kSpaces));
      if (rest_.starts_with('#') || rest_.starts_with("//")) {
        consume(rest_.find('\n'));
      } else if (rest_.starts_with("/*")) {
        const std::size_t end = rest_.find("*/", 2);
        if (end == std::string_view::npos) fail("This comment is never closed.");
        consume(end + 2);
      } else {
        return;
      }
    }
  }

  bool take(char mark) {
    skip_whitespace();
    return rest_.starts_with(mark) && !consume(1).empty();
  }

  /// Consumes the end of a list or an object, if it is here. Without a `closer`, the object ends with the file.
  bool closes(std::optional<char> closer) {
    skip_whitespace();
    if (rest_.empty() && closer) fail(fmt::format("The file ends before a closing {}.", *closer));
    return closer ? take(*closer) : rest_.empty();
  }

  Json members(int level, std::optional<char> closer) {
    Json object = Json::object();
    while (!closes(closer)) {
      const std::string name = key();
      if (object.contains(name)) fail(fmt::format("The key {} appears twice. Remove one.", json_line(name)));
      if (!take(':')) fail(fmt::format("Expected a colon after {}.", json_line(name)));
      object[name] = value(level);
      take(',');
    }
    return object;
  }

  Json items(int level) {
    Json list = Json::array();
    while (!closes(']')) {
      list.push_back(value(level));
      take(',');
    }
    return list;
  }

  Json value(int level) {
    if (++values_ > kMaxValues) fail(fmt::format("The file has more than {} values.", kMaxValues));
    if (level > kMaxDepth) fail(fmt::format("This is nested more than {} levels deep.", kMaxDepth));
    if (take('{')) return members(level + 1, '}');
    if (take('[')) return items(level + 1);
    if (at_quote()) return quoted();
    if (rest_.empty() || rest_.find_first_of("}],:") == 0) fail("A value is missing here.");
    return unquoted();
  }

  [[nodiscard]] bool at_quote() const { return rest_.starts_with('"') || rest_.starts_with('\''); }

  std::string key() {
    if (at_quote()) return quoted();
    const std::string_view name = rest_.substr(0, rest_.find_first_of(" \t\r\n{}[],:"));
    if (name.empty()) fail(fmt::format("Expected a key, but found {}", rest_.front()));
    // Non-ASCII characters would become part of the key, which DeepSpeed would then ignore.
    if (std::ranges::any_of(name, [](char byte) { return static_cast<unsigned char>(byte) > '~'; })) {
      fail("This line has curly quotes, non-breaking spaces or other non-ASCII characters. Replace them.");
    }
    return std::string(consume(name.size()));
  }

  std::string quoted() {
    if (rest_.starts_with("'''")) fail("No DeepSpeed key takes a multi-line string.");
    const char quote = consume(1).front();
    std::string json = "\"";
    while (!rest_.starts_with(quote)) {
      if (rest_.empty() || rest_.starts_with('\n')) fail("A closing quote is missing.");
      const std::string_view piece = consume(rest_.starts_with('\\') ? 2 : 1);
      if (piece == "\"") json += '\\';
      json += piece == "\\'" ? "'" : piece;
    }
    consume(1);
    const Json text = Json::parse(json + '"', nullptr, false);
    if (!text.is_string()) fail(R"(This string has a tab or a stray backslash. Write them as \t and \\.)");
    return text;
  }

  /// Parses a number, true, false or null if nothing else precedes the next delimiter. Otherwise the rest of the line
  /// is a string.
  Json unquoted() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    const std::string_view before_delimiter = line.substr(0, line.find_first_of(",]}#"));
    const std::string_view word =
        before_delimiter.substr(0, std::min(before_delimiter.find("//"), before_delimiter.find("/*")));
    Json literal = Json::parse(word, nullptr, false);
    if (literal.is_discarded() || literal.is_string()) return trimmed_end(consume(line.size()));
    consume(word.size());
    return literal;
  }

  std::string_view text_;
  std::string_view rest_;
  std::filesystem::path file_;
  int values_ = 0;
};

}  // namespace

Json parse_hjson(std::string_view text, const std::filesystem::path& file) { return Parser(text, file).document(); }

}  // namespace trainyard
