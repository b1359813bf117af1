#pragma once

#include <span>
#include <string>
#include <string_view>

namespace trainyard {

struct SettledText {
  std::string text;      ///< Valid UTF-8: invalid bytes are replaced by U+FFFD.
  bool stopped = false;  ///< Whether a stop string was found.
};

/// Returns a reply's text up to its first stop string. While the reply `may_grow`, a trailing partial stop string or
/// partial UTF-8 character is held back, so that streamed text never has to be retracted.
SettledText settle_text(std::string_view bytes, std::span<const std::string> stops, bool may_grow);

}  // namespace trainyard
