#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// Expands the user's paths, folders and globs into files. All results are sorted by name.

namespace trainyard {

/// Returns the extension in lower case, with its dot.
std::string extension(const std::filesystem::path& path);

/// Also false on error, so that opening the path later reports the reason.
bool is_folder(const std::filesystem::path& path);

/// Lists a folder, without hidden entries. Throws FileError.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// Lists files recursively, skipping hidden entries and folders for which `is_skipped` is true. Follows symlinks, but
/// visits each folder once. Throws FileError.
std::vector<std::filesystem::path> files_below(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::path&)>& is_skipped = {});

/// Returns the files and folders that `sources` name or match as globs. Throws SettingError for `key` if one matches
/// nothing.
std::vector<std::filesystem::path> expand_sources(const std::string& key,
                                                  const std::vector<std::filesystem::path>& sources);

/// Returns the folder above the first component of `source` that is a pattern, or `source` itself if it exists.
std::filesystem::path glob_root(std::filesystem::path source);

}  // namespace trainyard
