#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// From the paths that a user gives to the files that they mean. Everything comes in order of name.

namespace trainyard {

/// In lower case, with its dot.
std::string extension(const std::filesystem::path& path);

/// False also where that cannot be told, so that opening it gives the reason.
bool is_folder(const std::filesystem::path& path);

/// The folder's own files and folders, less hidden ones. Throws FileError.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

/// The files at any depth, less hidden ones and those in folders that are hidden or that `is_skipped` holds for. Links
/// are followed, but no folder is listed twice. Throws FileError.
std::vector<std::filesystem::path> files_below(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::path&)>& is_skipped = {});

/// The files and folders that `sources` name or match as globs. Throws SettingError under `key` if one finds nothing.
std::vector<std::filesystem::path> expand_sources(const std::string& key,
                                                  const std::vector<std::filesystem::path>& sources);

}  // namespace trainyard
