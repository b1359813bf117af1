#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// Formats numbers and words for messages.

namespace trainyard {

/// "512 B", "269 MB", "1.5 GB", in powers of 1000.
std::string describe_bytes(std::int64_t bytes);

/// "950", "41.2k", "135M".
std::string describe_count(double count);

/// "8 s", "14 min", "2 h 05 min".
std::string describe_duration(double seconds);

/// Quotes `word` for a shell if it needs quoting, for messages that suggest a command.
std::string shell_quote(const std::string& word);

/// Returns the candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> closest_match(std::string_view word, std::span<const std::string> candidates);

}  // namespace trainyard
