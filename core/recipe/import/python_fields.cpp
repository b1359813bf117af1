#include "recipe/import/python_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "recipe/import/python_lines.h"

namespace trainyard {
namespace {

using Tokens = std::span<const PythonToken>;
using enum PythonToken::Kind;

std::optional<Json> parse_number(std::string text) {
  std::erase(text, '_');
  const char* end = text.data() + text.size();
  std::int64_t integer = 0;
  if (const auto read = std::from_chars(text.data(), end, integer); read.ptr == end && read.ec == std::errc())
    return integer;
  double real = NAN;
  if (std::from_chars(text.data(), end, real).ptr == end && std::isfinite(real)) return real;
  return std::nullopt;
}

std::optional<Json> parse_scalar(Tokens tokens) {
  if (tokens.empty()) return std::nullopt;
  if (std::ranges::all_of(tokens, [](const PythonToken& token) { return token.kind == kString; })) {
    std::string text;
    for (const PythonToken& token : tokens) text += token.text;
    return text;
  }
  if (tokens.size() == 2 && tokens[0].is("-") && tokens[1].kind == kWord) return parse_number("-" + tokens[1].text);
  if (tokens.size() > 1 || tokens[0].text.starts_with('_')) return std::nullopt;
  if (tokens[0].is("True") || tokens[0].is("False")) return tokens[0].is("True");
  if (tokens[0].is("None")) return Json();
  return parse_number(tokens[0].text);
}

/// Parses a scalar, or a list or tuple of scalars.
std::optional<Json> parse_literal(Tokens tokens) {
  const auto is_in = [&](const char* open, const char* close) {
    return tokens.size() >= 2 && tokens.front().is(open) && tokens.back().is(close);
  };
  if (!is_in("[", "]") && !is_in("(", ")")) return parse_scalar(tokens);
  Tokens items = tokens.subspan(1, tokens.size() - 2);
  if (std::optional<Json> only = parse_scalar(items); only && is_in("(", ")")) return only;
  Json list = Json::array();
  while (!items.empty()) {
    const std::size_t size =
        std::ranges::find_if(items, [](const PythonToken& token) { return token.is(","); }) - items.begin();
    const std::optional<Json> item = parse_scalar(items.first(size));
    if (!item) return std::nullopt;
    list.push_back(*item);
    items = items.subspan(std::min(size + 1, items.size()));
  }
  return list;
}

/// Returns the index of an assignment's =, or tokens.size() if there is none.
std::size_t find_equals(Tokens tokens) {
  int depth = 0;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].is("(") || tokens[i].is("[")) ++depth;
    if (tokens[i].is(")") || tokens[i].is("]")) --depth;
    if (depth == 0 && tokens[i].is("=")) return i;
  }
  return tokens.size();
}

/// `blocks` are the statements that enclose `line`, starting with its class.
void read_in_class(const std::vector<const PythonLine*>& blocks, const PythonLine& line, PythonFields& found) {
  constexpr std::string_view kSelf = "self.";
  const Tokens tokens = line.tokens;
  const std::string prefix = blocks[0]->tokens[1].text + ".";
  const bool is_in_init = blocks.size() > 1 && blocks[1]->tokens[0].is("def") && blocks[1]->tokens[1].is("__init__");
  const std::size_t equals = find_equals(tokens);
  const bool is_plain = equals < tokens.size() && (equals == 1 || (equals > 1 && tokens[1].is(":")));
  const std::optional<Json> value = is_plain ? parse_literal(tokens.subspan(equals + 1)) : std::nullopt;
  if (blocks.size() == 1 && is_plain) found.fields[prefix + tokens[0].text] = {value, line.number};
  if (!is_in_init) return;

  // Anything else that could change a field, such as `if x: self.a = 1` or `self.a.append(1)`, makes it unknown.
  for (std::size_t i = 0; i < equals || i + 1 < tokens.size(); ++i) {
    if (tokens[i].kind != kWord || !tokens[i].text.starts_with(kSelf)) continue;
    const std::string path = tokens[i].text.substr(kSelf.size());
    const std::string name = path.substr(0, path.find('.'));
    const bool is_assigned =
        i + 1 < tokens.size() && tokens[i + 1].is("=") && (i + 2 == tokens.size() || !tokens[i + 2].is("="));
    if (i > 0 && !is_assigned) continue;
    const bool is_certain = i == 0 && blocks.size() == 2 && name == path;
    found.fields[prefix + name] = {is_certain ? value : std::nullopt, line.number};
  }
}

}  // namespace

PythonFields PythonFields::parse(std::string_view text, const std::filesystem::path& file) {
  PythonFields found;
  std::vector<const PythonLine*> blocks;
  for (const PythonLine& line : python_lines(text, file)) {
    while (!blocks.empty() && blocks.back()->indent >= line.indent) blocks.pop_back();
    const Tokens tokens = line.tokens;
    if (!blocks.empty() && blocks[0]->tokens[0].is("class")) {
      read_in_class(blocks, line, found);
    } else if (tokens[0].kind == kWord && tokens[0].text.find('.') != std::string::npos &&
               find_equals(tokens) < tokens.size()) {
      std::string statement;
      for (const PythonToken& token : tokens) statement += token.text;
      found.later_assignments.emplace_back(statement, line.number);
    }
    if (tokens.size() > 1 && tokens.back().is(":")) blocks.push_back(&line);
  }
  return found;
}

}  // namespace trainyard
