#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

// The location of the data cache, and the file checksums that its keys are made of.

namespace trainyard {

/// content_hash() caches the checksum of files of at least this size.
constexpr std::int64_t kCachedHashBytes = 1 << 20;

/// Returns $TRAINYARD_DATA_CACHE, or else data/ in Trainyard's cache folder. The folder may not exist.
std::filesystem::path data_cache_folder();

/// Returns a checksum of the file's bytes. For a large file it is cached until the size or timestamps change. Throws
/// FileError.
std::string content_hash(const std::filesystem::path& file);

/// Deletes cached checksums older than 90 days, whose files are mostly gone.
void remove_old_hashes();

}  // namespace trainyard
