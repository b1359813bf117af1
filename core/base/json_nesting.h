#pragma once

#include <algorithm>
#include <string_view>

namespace trainyard {

/// Returns the max depth of brackets. Check it before parsing, since copying and printing a parsed value are recursive.
inline int json_nesting(std::string_view json) {
  int depth = 0;
  int max_depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '\\') {
      ++i;
    } else if (json[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && (json[i] == '[' || json[i] == '{')) {
      max_depth = std::max(max_depth, ++depth);
    } else if (!in_string && (json[i] == ']' || json[i] == '}')) {
      --depth;
    }
  }
  return max_depth;
}

}  // namespace trainyard
