#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace trainyard {

/// `path` itself if it exists, or else the nearest folder above it that does.
std::filesystem::path nearest_existing(const std::filesystem::path& path);

/// On the disk that holds `path`, or would.
std::int64_t free_bytes(const std::filesystem::path& path);

/// "`what` takes 2 GB, but this disk has 1 GB free.", or nothing if there is room.
std::optional<std::string> lack_of_room(const std::filesystem::path& path, const std::string& what, std::int64_t bytes);

}  // namespace trainyard
