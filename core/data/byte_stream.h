#pragma once

#include <filesystem>
#include <functional>

#include "base/encoding.h"

namespace trainyard {

/// A file's bytes, unpacked if they begin as gzip or zstd do. `progress` hears what fraction of the file has been read.
/// Opening and reading throw FileError.
Blocks open_bytes(const std::filesystem::path& path, std::function<void(double)> progress);

}  // namespace trainyard
