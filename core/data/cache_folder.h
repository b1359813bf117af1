#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace trainyard {

/// From this size on, content_hash() remembers its answer for a file.
constexpr std::int64_t kRememberedBytes = 1 << 20;

/// Where tokenised data is kept: $TRAINYARD_DATA_CACHE, or else data/ in Trainyard's cache. It may not exist.
std::filesystem::path data_cache_folder();

/// A checksum of the file's bytes. That of a large file is remembered for as long as its size and times stay as they
/// are. Throws FileError.
std::string content_hash(const std::filesystem::path& file);

/// Forgets the checksums that were taken long ago, most of whose files are gone.
void forget_old_hashes();

}  // namespace trainyard
