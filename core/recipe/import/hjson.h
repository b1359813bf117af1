#pragma once

#include <filesystem>
#include <string_view>

#include "base/json.h"

namespace trainyard {

/// Parses an Hjson object, as DeepSpeed does: JSON with comments, optional commas and optional quotes. Throws FileError
/// with the line for bad syntax, a repeated key, or more than 32 levels or 10,000 values.
Json parse_hjson(std::string_view text, const std::filesystem::path& file);

}  // namespace trainyard
