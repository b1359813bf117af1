#pragma once

#include <filesystem>
#include <string>

namespace trainyard {

/// Checks a download against its ETag: a SHA-256 for a large file, or git's blob SHA-1 for a small one. Returns true if
/// the ETag is not a hash.
bool matches_etag(const std::filesystem::path& file, const std::string& etag);

}  // namespace trainyard
