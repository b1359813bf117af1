#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Edits a recipe's text while preserving its layout and comments. No other setting changes, not even an alias of the
// edited one. If an in-place edit is impossible, all settings are rewritten below the comments.

namespace trainyard {

/// Returns `text` with the change that set_setting() would make. Paths are written as given, without accessing the
/// disk. Throws SettingError for a bad value, and InputError if `text` is not YAML.
std::string with_setting(const std::string& text, const std::string& key, const std::string& value);
/// The same for set_setting_items().
std::string with_setting_items(const std::string& text, const std::string& key, const std::vector<std::string>& items);

/// Rewrites the relative paths of a recipe in the folder `from` so that they refer to the same files from the folder
/// `to`. Accesses the disk.
std::string moved_recipe(const std::string& text, const std::filesystem::path& from, const std::filesystem::path& to);

/// Returns the comments, including their #. Throws InputError if `text` is not YAML.
std::vector<std::string> comments_in(const std::string& text);

}  // namespace trainyard
