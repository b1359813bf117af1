#pragma once

#include <filesystem>
#include <string>

#include "base/json.h"
#include "recipe/settings.h"

// A setting's value between text and its member. As read, every scalar is a string: the table decides its type, and
// YAML's guesses (5e-5 as text, `no` as false) never enter.

namespace trainyard {

/// `raw`, as read or already typed, as the typed value that Setting::write takes. Paths become absolute, from `base`.
/// Throws SettingError.
Json checked_value(const Setting& setting, const Json& raw, const std::filesystem::path& base);

/// Checks `raw` and stores it under `key`, which may also name one entry of a map. Throws SettingError.
void assign_setting(Recipe& recipe, const std::string& key, const Json& raw, const std::filesystem::path& base);

/// A typed value as YAML on one line, which other YAML readers also take for the same type.
std::string value_to_yaml(const Json& value);

/// A typed scalar with no quotes: "true", "16", "2e-5", "some text".
std::string scalar_text(const Json& value);

/// Of ASCII letters, whatever the locale.
std::string lower_case(std::string text);

/// The values that a setting accepts: "a whole number from 1 to 64, or auto".
std::string describe_values(const Setting& setting);

/// `text` as an absolute path, with ~ expanded.
std::filesystem::path resolve_path(const std::string& text, const std::filesystem::path& base);

/// A YAML list or map with its scalars as strings. Throws SettingError under `key`.
Json parse_yaml_value(const std::string& key, const std::string& text);

}  // namespace trainyard
