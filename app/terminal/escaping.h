#pragma once

#include <string>
#include <string_view>

namespace trainyard {

/// Spells out what a terminal would obey instead of show: control characters other than tab and newline, bidirectional
/// overrides, and bytes that are not UTF-8. What a JSON string may hold unescaped becomes \uXXXX, so JSON keeps its
/// value. The rest becomes \xXX.
class Escaper {
 public:
  /// A character that `piece` leaves unfinished waits for the next piece.
  std::string take(std::string_view piece);
  /// What still waits.
  std::string finish();

 private:
  std::string waiting_;
};

std::string escaped(std::string_view text);

}  // namespace trainyard
