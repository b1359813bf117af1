#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// The values that a Python file's classes assign to their fields, found without executing the file.
struct PythonFields {
  struct Field {
    std::optional<Json> value;  ///< Empty unless the field is unconditionally assigned a literal.
    std::int64_t line = 0;
  };

  std::map<std::string, Field> fields;  ///< By "Class.name", from the class's body and its __init__.
  /// Assignments to attributes outside classes, as "a.b=c.d", with their lines.
  std::vector<std::pair<std::string, std::int64_t>> later_assignments;

  /// Throws FileError for an unclosed string or bracket.
  static PythonFields parse(std::string_view text, const std::filesystem::path& file);
};

}  // namespace trainyard
