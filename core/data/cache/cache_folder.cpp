#include "data/cache/cache_folder.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <thread>

#include "base/files.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/user_folders.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

fs::path hashes_folder() { return data_cache_folder() / "file-hashes"; }

/// Includes ctime because, unlike mtime, no program can set it back.
std::string stamp_of(const struct stat& info) {
  return fmt::format("{}:{}.{}:{}.{}", info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec, info.st_ctim.tv_sec,
                     info.st_ctim.tv_nsec);
}

/// A write within the file system's timestamp resolution would not change the timestamps.
bool has_settled(const struct stat& info) {
  const auto tick = info.st_ctim.tv_nsec == 0 ? 2000ms : 20ms;
  const auto changed = std::chrono::seconds(info.st_ctim.tv_sec) + std::chrono::nanoseconds(info.st_ctim.tv_nsec);
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - changed) > tick;
}

}  // namespace

fs::path data_cache_folder() {
  if (const auto folder = environment("TRAINYARD_DATA_CACHE")) return *folder;
  return cache_folder() / "data";
}

std::string content_hash(const fs::path& file) {
  struct stat info{};
  if (::stat(file.c_str(), &info) != 0 || info.st_size < kCachedHashBytes) return hash_file(file);

  const fs::path note = hashes_folder() / fmt::format("{:x}-{:x}", info.st_dev, info.st_ino);
  std::string stamp;
  std::string hash;
  if (std::ifstream(note) >> stamp >> hash && stamp == stamp_of(info)) return hash;

  if (!has_settled(info)) std::this_thread::sleep_for(25ms);
  const bool is_settled = has_settled(info);
  hash = hash_file(file);
  try {
    fs::create_directories(hashes_folder());
    if (is_settled) replace_file(note, fmt::format("{} {}\n", stamp_of(info), hash), Durability::kCached);
  } catch (const std::system_error&) {
    return hash;  // Without the cached checksum, the next start is only slower.
  }
  return hash;
}

void remove_old_hashes() {
  const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(90);
  std::error_code ignored;
  for (const fs::directory_entry& note : fs::directory_iterator(hashes_folder(), ignored)) {
    if (note.last_write_time(ignored) < oldest) fs::remove(note, ignored);
  }
}

}  // namespace trainyard
