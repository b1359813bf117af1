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

/// What the classes of a Python file assign to their fields, read without running any of it.
struct PythonFields {
  struct Field {
    std::optional<Json> value;  ///< Empty unless it is a literal that is assigned whatever else the code does.
    std::int64_t line = 0;
  };

  std::map<std::string, Field> fields;  ///< By "Class.name", from the class's body and its __init__.
  /// Assignments to attributes outside classes, as "a.b=c.d", with their lines.
  std::vector<std::pair<std::string, std::int64_t>> later_assignments;

  /// Throws FileError where a string or a bracket is never closed.
  static PythonFields parse(std::string_view text, const std::filesystem::path& file);
};

}  // namespace trainyard
