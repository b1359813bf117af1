#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard {

struct PythonToken {
  enum class Kind : std::uint8_t {
    kWord,  ///< A name, dotted or not, or a number.
    kString,
    kSign,
    kOpaque,  ///< A string whose value is not worked out, such as an f-string.
  };

  Kind kind = Kind::kSign;
  std::string text;

  [[nodiscard]] bool is(std::string_view code) const { return kind != Kind::kString && text == code; }
};

/// A statement, which may span lines.
struct PythonLine {
  std::int64_t number = 1;
  std::size_t indent = 0;
  std::vector<PythonToken> tokens;  ///< At least one.
};

/// Throws FileError where a string or a bracket is never closed.
std::vector<PythonLine> python_lines(std::string_view text, const std::filesystem::path& file);

}  // namespace trainyard
