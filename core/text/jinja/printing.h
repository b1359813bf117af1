#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

// Converts template values to text and to JSON.

namespace trainyard::jinja {

/// Python's str(); nothing for an undefined value.
std::string to_text(const Value& value);

/// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

std::string to_json(const Value& value, const JsonStyle& style, int depth = 0);

}  // namespace trainyard::jinja
