#pragma once

#include <optional>
#include <string>
#include <string_view>

// Base64, which tiktoken files and the Precompiled normalizer use.

namespace trainyard::text {

std::string to_base64(std::string_view bytes);
/// Returns nullopt if `text` is not valid, padded base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace trainyard::text
