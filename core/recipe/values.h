#pragma once

#include <filesystem>
#include <string>

#include "base/json.h"
#include "recipe/settings.h"

// Parses, checks and formats the values of settings. Every YAML scalar is read as a string and the table decides its
// type, so YAML's implicit typing (5e-5 as a string, `no` as false) never applies.

namespace trainyard {

/// Converts `raw` (strings from YAML, or an already typed value) to the typed value that Setting::write takes. Paths
/// are resolved against `base`. Throws SettingError.
Json checked_value(const Setting& setting, const Json& raw, const std::filesystem::path& base);

/// Checks `raw` and stores it under `key`, which may also name one entry of a map. Throws SettingError.
void assign_setting(Recipe& recipe, const std::string& key, const Json& raw, const std::filesystem::path& base);

/// Formats a typed value as one line of YAML that other YAML parsers read as the same type.
std::string value_to_yaml(const Json& value);

/// Formats a typed scalar without quotes: "true", "16", "2e-5", "some text".
std::string scalar_text(const Json& value);

/// Lower-cases ASCII letters only, regardless of the locale.
std::string lower_case(std::string text);

/// Describes the values that a setting accepts: "an integer from 1 to 64, or auto".
std::string describe_values(const Setting& setting);

/// Returns `text` as an absolute path, with ~ expanded.
std::filesystem::path resolve_path(const std::string& text, const std::filesystem::path& base);

/// Parses a YAML list or map, keeping its scalars as strings. Throws SettingError for `key`.
Json parse_yaml_value(const std::string& key, const std::string& text);

}  // namespace trainyard
