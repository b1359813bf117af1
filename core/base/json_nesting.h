#pragma once

#include <algorithm>
#include <string_view>

namespace trainyard {

/// How deep the brackets go. To ask before parsing, since a parsed value is copied and printed by recursion.
inline int json_nesting(std::string_view json) {
  int depth = 0;
  int deepest = 0;
  bool in_text = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '\\') {
      ++i;
    } else if (json[i] == '"') {
      in_text = !in_text;
    } else if (!in_text && (json[i] == '[' || json[i] == '{')) {
      deepest = std::max(deepest, ++depth);
    } else if (!in_text && (json[i] == ']' || json[i] == '}')) {
      --depth;
    }
  }
  return deepest;
}

}  // namespace trainyard
