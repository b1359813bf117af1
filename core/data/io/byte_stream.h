#pragma once

#include <filesystem>
#include <functional>

#include "base/encoding.h"

namespace trainyard {

/// Streams a file's bytes, decompressed if the file starts with gzip's or zstd's magic number. `progress` receives the
/// fraction of the file read so far. Opening and reading throw FileError.
Blocks open_bytes(const std::filesystem::path& path, std::function<void(double)> progress);

}  // namespace trainyard
