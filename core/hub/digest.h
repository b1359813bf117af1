#pragma once

#include <filesystem>
#include <string>

namespace trainyard {

/// False only if `etag` is a hash and not the file's. The hub names a large file by its SHA-256, and a small one by the
/// SHA-1 that git gives it.
bool agrees_with_etag(const std::filesystem::path& file, const std::string& etag);

}  // namespace trainyard
