#include "text/jinja/printing.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cmath>

#include "text/jinja/operators.h"
#include "text/unicode.h"

namespace trainyard::jinja {
namespace {

/// fmt, like Python, writes the shortest digits and switches to an exponent at 1e16 and below 1e-4.
std::string float_text(double number) {
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool is_printable(char32_t code) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/// The backslash escape of a character among `specials`, or nothing.
std::string short_escape(char32_t code, std::string_view specials) {
  constexpr std::string_view kControls = "\n\r\t\b\f";
  if (code >= 0x80 || specials.find(static_cast<char>(code)) == std::string::npos) return {};
  const std::size_t control = kControls.find(static_cast<char>(code));
  return {'\\', control == std::string::npos ? static_cast<char>(code) : std::string_view("nrtbf")[control]};
}

std::string python_string(const std::string& content) {
  spend(content.size());
  const bool double_quoted = content.find('\'') != std::string::npos && content.find('"') == std::string::npos;
  const std::string quote = double_quoted ? "\"" : "'";
  const std::string specials = quote + "\\\n\r\t";
  std::string written = quote;
  for (const std::string_view character : text::characters(content)) {
    const std::uint32_t code = text::first_character(character).code;
    if (const std::string escape = short_escape(code, specials); !escape.empty()) {
      written += escape;
    } else if (is_printable(code)) {
      written += character;
    } else if (code < 0x100) {
      written += fmt::format("\\x{:02x}", code);
    } else {
      written += code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  }
  return written + quote;
}

std::string json_string(const std::string& content, bool ensure_ascii) {
  spend(content.size());
  std::string written = "\"";
  for (const std::string_view character : text::characters(content)) {
    const std::uint32_t code = text::first_character(character).code;
    if (const std::string escape = short_escape(code, "\"\\\n\r\t\b\f"); !escape.empty()) {
      written += escape;
    } else if (code >= 0x20 && (code < 0x7F || !ensure_ascii)) {
      written += character;
    } else if (code < 0x10000) {
      written += fmt::format("\\u{:04x}", code);
    } else {
      written += fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10U), 0xDC00 + (code & 0x3FFU));
    }
  }
  return written + '"';
}

std::string representation(const Value& value) {
  if (value.is_undefined()) return "Undefined";
  return value.is_string() ? python_string(value.as_string()) : to_text(value);
}

std::string json_collection(std::string_view brackets, const std::vector<std::string>& members, const JsonStyle& style,
                            int depth) {
  if (members.empty()) return std::string(brackets);
  std::string outer = style.indent ? "\n" : "";
  for (int level = 0; level < depth; ++level) outer += style.indent.value_or("");
  const std::string inner = outer + style.indent.value_or("");
  const std::string separator = style.item_separator + inner;
  check_size(separator.size() * members.size());
  std::string written =
      fmt::format("{}{}{}{}{}", brackets[0], inner, fmt::join(members, separator), outer, brackets[1]);
  check_size(written.size());
  spend(written.size() / 8);
  return written;
}

std::string json_object(const Value& value, const JsonStyle& style, int depth) {
  Entries entries = value.as_mapping().entries;
  if (style.sort_keys) entries = sorted_by_key(entries, false);
  std::vector<std::string> members;
  for (const auto& [key, item] : entries) {
    const std::string name = key.is_string() ? key.as_string() : to_json(key, style);
    members.push_back(json_string(name, style.ensure_ascii) + style.key_separator + to_json(item, style, depth + 1));
  }
  return json_collection("{}", members, style, depth);
}

}  // namespace

std::string to_text(const Value& value) {
  spend(2);
  if (value.is_string()) return value.as_string();
  if (value.is_undefined()) return {};
  if (value.is_none()) return "None";
  if (value.is_bool()) return value.truthy() ? "True" : "False";
  if (value.is_integer()) return std::to_string(value.as_integer());
  if (value.is_float()) return float_text(value.as_number());
  std::vector<std::string> members;
  if (value.is(MappingKind::kDict)) {
    for (const auto& [key, item] : value.as_mapping().entries) {
      members.push_back(representation(key) + ": " + representation(item));
    }
    return fmt::format("{{{}}}", fmt::join(members, ", "));
  }
  if (!value.is(SequenceKind::kList) && !value.is(SequenceKind::kTuple)) value.expected("something to print");
  for (const Value& item : value.as_sequence().items) members.push_back(representation(item));
  if (value.is(SequenceKind::kList)) return fmt::format("[{}]", fmt::join(members, ", "));
  return fmt::format("({}{})", fmt::join(members, ", "), members.size() == 1 ? "," : "");
}

std::string to_json(const Value& value, const JsonStyle& style, int depth) {
  if (value.is_string()) return json_string(value.as_string(), style.ensure_ascii);
  if (value.is_none()) return "null";
  if (value.is_bool()) return value.truthy() ? "true" : "false";
  if (value.is_number()) {
    const double number = value.as_number();
    if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
    return std::isnan(number) ? "NaN" : to_text(value);
  }
  if (value.is(MappingKind::kDict)) return json_object(value, style, depth);
  if (!value.is(SequenceKind::kList) && !value.is(SequenceKind::kTuple)) value.expected("something to write as JSON");
  std::vector<std::string> members;
  for (const Value& item : value.as_sequence().items) members.push_back(to_json(item, style, depth + 1));
  return json_collection("[]", members, style, depth);
}

}  // namespace trainyard::jinja
