#pragma once

#include <filesystem>

// Giving one run another's files, so that neither depends on the other. Every copy is synced.

namespace trainyard {

/// The copy is writable, and is a file even if `from` is a symbolic link.
void copy_synced(const std::filesystem::path& from, const std::filesystem::path& to);

/// For a file that is never changed: a hard link where the file system allows, and a copy otherwise.
void link_or_copy(const std::filesystem::path& from, const std::filesystem::path& to);

/// Calls `copy` for each file under `from`. Does nothing if there is no such folder.
void copy_folder(const std::filesystem::path& from, const std::filesystem::path& to,
                 void (*copy)(const std::filesystem::path&, const std::filesystem::path&));

}  // namespace trainyard
