#pragma once

#include <filesystem>
#include <string>
#include <vector>

// Changes a recipe's text and leaves the rest of it as its author laid it out. No other setting changes, not even
// an alias of this one. Where that cannot be done in place, the settings are written anew below the comments.

namespace trainyard {

/// `text` with the change that set_setting() makes. A path is written as it is given. Touches no disk. Throws
/// SettingError for a bad value, and InputError if `text` is not YAML.
std::string with_setting(const std::string& text, const std::string& key, const std::string& value);
/// The same for set_setting_items().
std::string with_setting_items(const std::string& text, const std::string& key, const std::vector<std::string>& items);

/// A recipe from the folder `from`, whose relative paths name the same files from the folder `to`. Looks at the disk.
std::string moved_recipe(const std::string& text, const std::filesystem::path& from, const std::filesystem::path& to);

/// Each with its #. Throws InputError if `text` is not YAML.
std::vector<std::string> comments_in(const std::string& text);

}  // namespace trainyard
