#pragma once

#include <string>
#include <string_view>

namespace trainyard {

/// Escapes what a terminal would interpret instead of display: control characters other than tab and newline,
/// bidirectional overrides, and invalid UTF-8. Characters that a JSON string may contain unescaped become \uXXXX, so
/// JSON output keeps its value. The rest become \xXX.
class Escaper {
 public:
  /// Returns the escaped `piece`. An incomplete character at its end is held until the next call.
  std::string escape(std::string_view piece);
  /// Returns the held bytes, escaped.
  std::string finish();

 private:
  std::string pending_;
};

std::string escaped(std::string_view text);

}  // namespace trainyard
