#pragma once

#include <filesystem>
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

/// The files at any depth, less hidden ones and those in hidden folders. Throws FileError.
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder);

/// The files and folders that `sources` name or match as globs. Throws SettingError under `key` if one finds nothing.
std::vector<std::filesystem::path> expand_sources(const std::string& key,
                                                  const std::vector<std::filesystem::path>& sources);

}  // namespace trainyard
