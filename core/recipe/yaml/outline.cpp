#include "recipe/yaml/outline.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "recipe/keys.h"
#include "recipe/settings.h"
#include "recipe/yaml/document.h"

namespace trainyard {
namespace {

using Span = YamlOutline::Span;
using Shape = YamlOutline::Shape;

constexpr const char* kWhitespace = " \t\n";

Json plain_value(const YAML::Node& node) {
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return node.Scalar();
  Json value = node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsMap()) {
      value[item.first.Scalar()] = plain_value(item.second);
    } else {
      value.push_back(plain_value(item));
    }
  }
  return value;
}

void add_values(const std::string& prefix, const YAML::Node& section, std::map<std::string, Json>& values) {
  for (const auto& item : section) {
    const std::string key = prefix + item.first.Scalar();
    if (!is_section(key) || item.second.IsScalar() || item.second.IsSequence()) {
      values[key] = plain_value(item.second);
    } else if (item.second.IsMap()) {
      add_values(key + ".", item.second, values);
    }
    if (key.starts_with("model.lora.") || (key == kLoraKey && item.second.IsMap())) values[kLoraKey] = "true";
  }
}

/// Builds the outline. yaml-cpp reports only where a node begins, so the ends are found in a copy of the text with
/// strings masked and comments blanked, where all remaining punctuation is YAML syntax.
class OutlineBuilder {
 public:
  OutlineBuilder(const std::string& text, YamlOutline& outline) : code_(text), outline_(&outline) {
    for (std::size_t at = 0; at <= text.size(); at = line_end(at) + 1) line_starts_.push_back(at);
  }

  void build(const YAML::Node& root) {
    mask_strings(root);
    blank_comments();
    const std::size_t begin = root.IsMap() ? offset_of(root.Mark()) : code_.size();
    const bool is_flow = root.IsMap() && root.Style() == YAML::EmitterStyle::Flow;
    outline_->entries.push_back(
        {.value = trimmed({begin, code_.size()}), .shape = is_flow ? Shape::kFlowMap : Shape::kBlockMap});
    add_entries("", root);
  }

 private:
  [[nodiscard]] std::size_t find(const char* chars, std::size_t from) const {
    return std::min(code_.find_first_of(chars, from), code_.size());
  }
  [[nodiscard]] std::size_t skip(const char* chars, std::size_t from) const {
    return std::min(code_.find_first_not_of(chars, from), code_.size());
  }
  [[nodiscard]] std::size_t line_end(std::size_t at) const { return find("\n", at); }
  [[nodiscard]] std::size_t line_start(std::size_t at) const {
    return *std::prev(std::ranges::upper_bound(line_starts_, at));
  }
  [[nodiscard]] std::size_t indent(std::size_t line) const { return skip(" \t", line) - line; }
  [[nodiscard]] bool is_blank(std::size_t line) const { return skip(" \t", line) == line_end(line); }
  [[nodiscard]] bool ends_word(std::size_t at) const { return find(kWhitespace, at) == at; }

  /// The parser saw each leading tab as eight spaces.
  [[nodiscard]] std::size_t offset_of(const YAML::Mark& mark) const {
    const std::size_t line = line_starts_[std::clamp<std::size_t>(mark.line, 0, line_starts_.size() - 1)];
    const std::size_t widening = 7 * (skip("\t", line) - line);
    const auto column = static_cast<std::size_t>(mark.column);
    return std::min(line + (column > widening ? column - widening : column), code_.size());
  }

  [[nodiscard]] Span trimmed(Span span) const {
    const std::size_t begin = skip(kWhitespace, span.begin);
    if (begin >= span.end) return {span.begin, span.begin};
    return {begin, code_.find_last_not_of(kWhitespace, span.end - 1) + 1};
  }

  void mask(Span span) {
    for (std::size_t at = span.begin; at < std::min(span.end, code_.size()); ++at) code_[at] = 'x';
  }

  void mask_quoted(std::size_t begin) {
    const char quote = code_[begin];
    std::size_t at = begin + 1;
    for (; at < code_.size(); ++at) {
      const bool escapes = quote == '"' ? code_[at] == '\\' : code_[at] == quote && code_[at + 1] == quote;
      if (!escapes && code_[at] == quote) break;
      if (escapes) ++at;
    }
    mask({begin, at + 1});
  }

  void mask_block(std::size_t header) {
    std::size_t min_indent = indent(line_start(header)) + 1;
    bool is_first = true;
    for (std::size_t line = line_end(header) + 1; line < code_.size(); line = line_end(line) + 1) {
      if (is_blank(line)) continue;
      if (indent(line) < min_indent) break;
      if (std::exchange(is_first, false)) min_indent = indent(line);
      mask({line + min_indent, line_end(line)});
    }
  }

  void mask_strings(const YAML::Node& node) {
    if (node.IsScalar()) {
      std::size_t at = offset_of(node.Mark());
      while (code_[at] == '&' || code_[at] == '!') at = skip(kWhitespace, find(kWhitespace, at));
      if (code_[at] == '"' || code_[at] == '\'') mask_quoted(at);
      if (code_[at] == '|' || code_[at] == '>') mask_block(at);
      return;
    }
    for (const auto& item : node) {
      if (node.IsMap()) mask_strings(item.first);
      mask_strings(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item));
    }
  }

  void blank_comments() {
    for (std::size_t at = find("#", 0); at < code_.size(); at = find("#", at + 1)) {
      if (at > 0 && !ends_word(at - 1)) continue;
      const std::size_t length = line_end(at) - at;
      outline_->comments.push_back({at, at + length});
      code_.replace(at, length, length, ' ');
    }
  }

  [[nodiscard]] std::size_t flow_end(std::size_t from) const {
    int depth = 0;
    for (std::size_t at = find("[]{},", from); at < code_.size(); at = find("[]{},", at + 1)) {
      if (code_[at] == '[' || code_[at] == '{') {
        ++depth;
      } else if (depth == 0) {
        return at;
      } else if (code_[at] != ',') {
        --depth;
      }
    }
    return code_.size();
  }

  /// A list's dashes may be in the same column as its key.
  [[nodiscard]] std::size_t block_end(std::size_t key) const {
    const std::size_t column = key - line_start(key);
    std::size_t line = line_end(key) + 1;
    for (; line < code_.size(); line = line_end(line) + 1) {
      const bool is_item = indent(line) == column && code_[line + column] == '-' && ends_word(line + column + 1);
      if (!is_blank(line) && indent(line) <= column && !is_item) break;
    }
    return std::min(line, code_.size());
  }

  [[nodiscard]] Span value_after(std::size_t key, bool in_flow) const {
    std::size_t from = std::min(find(":", key) + 1, code_.size());
    if (const std::size_t anchor = skip(" \t", from); code_[anchor] == '&') from = find(" \t\n,]}", anchor);
    const bool opens = code_[skip(kWhitespace, from)] == '[' || code_[skip(kWhitespace, from)] == '{';
    if (in_flow) return trimmed({from, flow_end(from)});
    // The closing bracket may be indented less than the key.
    if (opens) {
      std::size_t at = flow_end(skip(kWhitespace, from) + 1);
      while (code_[at] == ',') at = flow_end(at + 1);
      return trimmed({from, std::min(at + 1, code_.size())});
    }
    return trimmed({from, block_end(key)});
  }

  static Shape shape_of(const YAML::Node& node) {
    const bool is_flow = node.Style() == YAML::EmitterStyle::Flow;
    if (node.IsMap()) return is_flow ? Shape::kFlowMap : Shape::kBlockMap;
    return node.IsSequence() && !is_flow ? Shape::kBlockList : Shape::kOther;
  }

  void add_entries(const std::string& prefix, const YAML::Node& section) {
    const bool in_flow = section.IsMap() && section.Style() == YAML::EmitterStyle::Flow;
    for (const auto& item : section) {
      const std::string key = prefix + item.first.Scalar();
      const std::size_t start = offset_of(item.first.Mark());
      const Span value = value_after(start, in_flow);
      const bool is_alias = code_[value.begin] == '*';
      const Shape alias_shape = item.second.IsMap() ? Shape::kAliasOfMap : Shape::kOther;
      outline_->entries.push_back({key, start, value, is_alias ? alias_shape : shape_of(item.second), in_flow});
      if (is_section(key) && item.second.IsMap() && !is_alias) add_entries(key + ".", item.second);
    }
  }

  std::string code_;
  std::vector<std::size_t> line_starts_;
  YamlOutline* outline_;
};

}  // namespace

YamlOutline::YamlOutline(const std::string& text) {
  try {
    const YAML::Node root = load_yaml_as_written(text);
    if (!root.IsNull() && !root.IsMap())
      throw YamlError(root.Mark(), "A recipe must be a mapping of `key: value` lines.");
    OutlineBuilder(text, *this).build(root);
    add_values("", load_yaml_document(text), values);
  } catch (const YamlError& error) {
    throw InputError(fmt::format("Fix line {} of the YAML first. {}", error.line(), error.what()));
  }
}

const YamlOutline::Entry* YamlOutline::find(const std::string& key) const {
  const auto found = std::ranges::find(entries, key, &Entry::key);
  return found == entries.end() ? nullptr : &*found;
}

}  // namespace trainyard
