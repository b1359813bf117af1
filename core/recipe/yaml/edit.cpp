#include "recipe/yaml/edit.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "recipe/draft.h"
#include "recipe/keys.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/outline.h"

namespace trainyard {
namespace {

using Entry = YamlOutline::Entry;
using Shape = YamlOutline::Shape;
using Values = std::map<std::string, Json>;

/// A value as one line of YAML. For a list, also each item on its own.
struct Literal {
  std::string line;
  std::vector<std::string> items;
};

std::string replace_all(std::string text, std::string_view old, std::string_view replacement) {
  for (std::size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size())) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

std::size_t line_start(const std::string& text, std::size_t at) { return at == 0 ? 0 : text.rfind('\n', at - 1) + 1; }
std::size_t line_end(const std::string& text, std::size_t at) { return std::min(text.find('\n', at), text.size()); }

/// Returns the whitespace that aligns a new line with the character at `at`.
std::string indent_of(const std::string& text, std::size_t at) {
  std::string indent = text.substr(line_start(text, at), at - line_start(text, at));
  std::ranges::replace_if(indent, [](char c) { return c != '\t'; }, ' ');
  return indent;
}

/// Returns one level of indentation, in the text's own style.
std::string indent_step(const std::string& text, const YamlOutline& outline) {
  for (const Entry& entry : outline.entries) {
    if (!entry.key.empty() && entry.shape == Shape::kBlockMap) return indent_of(text, entry.value.begin);
  }
  return text.find("\n\t") == std::string::npos ? "  " : "\t";
}

std::string replace_value(const std::string& text, const YamlOutline& outline, const Entry& entry,
                          const Literal& literal) {
  auto [begin, end] = entry.value;
  std::string replacement = literal.line;
  std::string indent = indent_of(text, entry.start);
  if (entry.shape == Shape::kBlockList && !literal.items.empty()) {
    indent = indent_of(text, begin);
    replacement = fmt::format("- {}", fmt::join(literal.items, "\n" + indent + "- "));
  } else if (begin == end || begin > line_end(text, entry.start)) {
    begin = text.find(':', entry.start) + 1;
    if (const std::size_t anchor = text.find_first_not_of(" \t", begin); anchor < end && text[anchor] == '&') {
      begin = std::min(text.find_first_of(" \t\n", anchor), end);
    }
    replacement.insert(0, " ");
  }

  std::string kept;
  for (const auto& [first, last] : outline.comments) {
    if (first < begin || first >= end) continue;
    kept += (first < line_end(text, entry.start) ? "  " : "\n" + indent) + text.substr(first, last - first);
  }
  const std::size_t next = std::min(text.find_first_not_of(" \t", end), text.size());
  if (!kept.empty() && next < line_end(text, end)) {
    kept += "\n" + indent;
    end = next;
  } else if (text[next] == '#' && next - end > 2 && end <= line_end(text, begin) && literal.items.size() < 2) {
    // Keep a trailing comment aligned with its neighbours.
    replacement.resize(std::max(next - begin, replacement.size() + 2), ' ');
    end = next;
  }
  return text.substr(0, begin) + replacement + kept + text.substr(end);
}

std::string flow_entry(const std::string& key, const std::string& value) {
  return replace_all(key, ".", ": {") + ": " + value + std::string(std::ranges::count(key, '.'), '}');
}

std::string block_entry(const std::string& key, const std::string& value, std::string indent, const std::string& step) {
  std::string lines = indent;
  for (const char c : key) lines += c == '.' ? ":\n" + (indent += step) : std::string(1, c);
  return lines + ": " + value;
}

std::string add_to_flow(std::string text, const YamlOutline& outline, const Entry& section, const std::string& entry) {
  std::size_t at = 0;
  for (const Entry& other : outline.entries) {
    if (other.start > section.value.begin && other.start < section.value.end) at = std::max(at, other.value.end);
  }
  if (at == 0) return text.insert(std::min(section.value.begin + 1, text.size()), entry);
  return text.insert(at, (text[at - 1] == ':' ? " , " : ", ") + entry);
}

std::string add_entry(std::string text, const YamlOutline& outline, const std::string& key, const std::string& value) {
  const Entry* section = &outline.entries.front();
  for (const Entry& entry : outline.entries) {
    if (key.starts_with(entry.key + ".") && entry.key.size() > section->key.size()) section = &entry;
  }
  const std::string rest = section->key.empty() ? key : key.substr(section->key.size() + 1);
  const std::string step = indent_step(text, outline);
  const auto [begin, end] = section->value;
  if (section->shape == Shape::kFlowMap) return add_to_flow(text, outline, *section, flow_entry(rest, value));
  if (section->key.empty()) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    if (text.find("\n\n") != std::string::npos && !text.ends_with("\n\n")) text += '\n';
    return text + block_entry(rest, value, begin == end ? "" : indent_of(text, begin), step) + "\n";
  }
  if (section->shape == Shape::kBlockMap || (begin == end && !section->in_flow)) {
    const std::string indent = begin == end ? indent_of(text, section->start) + step : indent_of(text, begin);
    return text.insert(line_end(text, end), "\n" + block_entry(rest, value, indent, step));
  }
  const std::string merge = section->shape == Shape::kAliasOfMap ? "<<: " + text.substr(begin, end - begin) + ", " : "";
  return replace_value(text, outline, *section, {"{" + merge + flow_entry(rest, value) + "}"});
}

std::string edit_in_place(const std::string& text, const std::string& key, const Literal& literal) {
  const YamlOutline outline(text);
  const Entry* entry = outline.find(key);
  return entry == nullptr ? add_entry(text, outline, key, literal.line) : replace_value(text, outline, *entry, literal);
}

std::string rewritten(const std::string& old, const Values& values) {
  std::string text;
  for (const std::string& comment : comments_in(old)) text += comment + "\n";
  // In sorted order, model.lora comes before the settings under it.
  for (const auto& [key, value] : values) text = edit_in_place(text, key, {value_to_yaml(value)});
  return text;
}

/// Restores settings that an edit changed as a side effect: aliases of the edited value, and a merged section that a
/// new section shadows.
std::string with_others_restored(std::string text, const Values& wanted) {
  const Values found = YamlOutline(text).values;
  for (const auto& [key, value] : wanted) {
    if (!found.contains(key) || found.at(key) != value) text = edit_in_place(text, key, {value_to_yaml(value)});
  }
  return text;
}

std::string with_literal(const std::string& original, const std::string& key, const Literal& literal) {
  const std::string text = replace_all(original, "\r\n", "\n");
  Values wanted = YamlOutline(text).values;
  const Json value = parse_yaml_value(key, literal.line);
  if (wanted.contains(key) && wanted[key] == value) return original;
  std::erase_if(wanted, [&](const auto& entry) { return entry.first.starts_with(key + "."); });
  wanted[key] = value;
  if (key.starts_with(std::string(kLoraKey) + ".")) wanted[kLoraKey] = "true";

  std::string edited = edit_in_place(text, key, literal);
  try {
    edited = with_others_restored(edited, wanted);
    if (YamlOutline(edited).values != wanted) edited = rewritten(text, wanted);
  } catch (const InputError&) {
    edited = rewritten(text, wanted);
  }
  return text.size() == original.size() ? edited : replace_all(edited, "\n", "\r\n");
}

/// Returns whether every YAML parser reads this number or path correctly without quotes.
bool is_plain(const std::string& text) {
  const auto is_safe = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || std::string_view("_./~+-").find(c) != std::string_view::npos;
  };
  return std::ranges::all_of(text, is_safe) && text.find_first_of("/0123456789") != std::string::npos;
}

std::string item_literal(const Json& item) {
  const bool is_path = item.is_string() && scalar_text(item).find('/') != std::string::npos;
  return is_path && is_plain(scalar_text(item)) ? scalar_text(item) : value_to_yaml(item);
}

Literal literal_of(const Setting& setting, const Recipe& recipe) {
  const Json value = setting.read(recipe);
  if (!value.is_array()) return {item_literal(value)};
  Literal literal;
  for (const Json& item : value) literal.items.push_back(item_literal(item));
  const bool is_one_path = setting.type == SettingType::kPathList && value.size() == 1;
  literal.line = is_one_path ? literal.items.front() : fmt::format("[{}]", fmt::join(literal.items, ", "));
  return literal;
}

std::string moved_path(const std::string& written, const fs::path& from, const fs::path& to) {
  if (written.empty() || written.starts_with('/') || written == "~" || written.starts_with("~/")) return written;
  const fs::path target = resolve_path(written, from);
  std::string relative = target.lexically_relative(to).string();
  if (relative.starts_with('~')) relative.insert(0, "./");
  // Use an absolute path if going up would cross a symlink, or climb all the way to the root.
  const bool is_near =
      target.has_relative_path() && to.has_relative_path() && *std::next(target.begin()) == *std::next(to.begin());
  return is_near && resolve_path(relative, to) == target ? relative : target.string();
}

}  // namespace

std::string with_setting(const std::string& text, const std::string& key, const std::string& value) {
  const Setting& setting = find_setting(key);
  Recipe recipe;
  set_setting(recipe, key, value, kPathsAsWritten);
  // 1e-3 stays 1e-3.
  const bool keeps_spelling = setting.read(recipe).is_number() && is_plain(value);
  return with_literal(text, key, keeps_spelling ? Literal{value} : literal_of(setting, recipe));
}

std::string with_setting_items(const std::string& text, const std::string& key, const std::vector<std::string>& items) {
  Recipe recipe;
  set_setting_items(recipe, key, items, kPathsAsWritten);
  return with_literal(text, key, literal_of(find_setting(key), recipe));
}

std::string moved_recipe(const std::string& text, const fs::path& from, const fs::path& to) {
  const fs::path target = resolve_path(".", to);
  if (resolve_path(".", from) == target) return text;
  std::ignore = comments_in(text);  // Throws on invalid YAML, whose paths would be missed.
  const Draft draft = read_draft(text, {});
  std::string moved = text;
  for (const Setting& setting : settings()) {
    if (!draft.lines.contains(setting.key)) continue;
    const std::string written = get_setting(draft.recipe, setting.key);
    if (setting.type == SettingType::kPathList) {
      const std::vector<std::string> old = get_setting_items(draft.recipe, setting.key);
      std::vector<std::string> paths = old;
      for (std::string& path : paths) path = moved_path(path, from, target);
      if (paths != old) moved = with_setting_items(moved, setting.key, paths);
    } else if (setting.type == SettingType::kPath || (setting.type == SettingType::kSource && !written.empty() &&
                                                      checked_value(setting, written, from) != written)) {
      std::string path = moved_path(written, from, target);
      if (path == written) continue;
      // Otherwise it would be read as a hub name.
      if (setting.type == SettingType::kSource && path.find_first_of("/.") != 0) path.insert(0, "./");
      moved = with_setting(moved, setting.key, path);
    }
  }
  return moved;
}

std::vector<std::string> comments_in(const std::string& text) {
  const std::string plain = replace_all(text, "\r\n", "\n");
  const YamlOutline outline(plain);
  std::vector<std::string> comments;
  comments.reserve(outline.comments.size());
  for (const auto& [begin, end] : outline.comments) comments.push_back(plain.substr(begin, end - begin));
  return comments;
}

}  // namespace trainyard
