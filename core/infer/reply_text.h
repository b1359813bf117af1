#pragma once

#include <span>
#include <string>
#include <string_view>

namespace trainyard {

struct SettledText {
  std::string text;      ///< Valid UTF-8: other bytes have become U+FFFD.
  bool stopped = false;  ///< A stop string follows it.
};

/// What comes before the first stop string in a reply's bytes. While the reply `may_grow`, this also leaves out an end
/// that may become a stop string or is half a character, so each result begins with the one before.
SettledText settle_text(std::string_view bytes, std::span<const std::string> stops, bool may_grow);

}  // namespace trainyard
