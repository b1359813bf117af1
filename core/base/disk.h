#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

// Free disk space, for paths that may not exist yet.

namespace trainyard {

/// Returns `path` if it exists, or else its nearest ancestor that does.
std::filesystem::path nearest_existing(const std::filesystem::path& path);

/// The free space on the disk that holds `path`, or would hold it.
std::int64_t free_bytes(const std::filesystem::path& path);

/// Returns "`what` takes 2 GB, but this disk has 1 GB free.", or nothing if `bytes` fit.
std::optional<std::string> disk_space_problem(const std::filesystem::path& path, const std::string& what,
                                              std::int64_t bytes);

}  // namespace trainyard
