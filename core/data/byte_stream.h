#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace trainyard {

/// Each call appends the next part of a stream, which may be empty. False, with nothing appended, at the end.
using Blocks = std::function<bool(std::string&)>;

/// A file's bytes, unpacked if they begin as gzip or zstd do. `progress` hears what fraction of the file has been read.
/// Opening and reading throw FileError.
Blocks open_bytes(const std::filesystem::path& path, std::function<void(double)> progress);

}  // namespace trainyard
