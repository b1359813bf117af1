#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// A minimal Python tokenizer, sufficient for config files.

namespace trainyard {

struct PythonToken {
  enum class Kind : std::uint8_t {
    kWord,  ///< A name, dotted or not, or a number.
    kString,
    kPunctuation,
    kOpaque,  ///< A string that cannot be evaluated, such as an f-string.
  };

  Kind kind = Kind::kPunctuation;
  std::string text;

  [[nodiscard]] bool is(std::string_view code) const { return kind != Kind::kString && text == code; }
};

/// A statement, which may span lines.
struct PythonLine {
  std::int64_t number = 1;
  std::size_t indent = 0;
  std::vector<PythonToken> tokens;  ///< At least one.
};

/// Splits the source into statements. Throws FileError for an unclosed string or bracket.
std::vector<PythonLine> python_lines(std::string_view text, const std::filesystem::path& file);

}  // namespace trainyard
