#include "data/cache_folder.h"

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

/// No program can set a file's change time back, as it can the modification time.
std::string stamp_of(const struct stat& facts) {
  return fmt::format("{}:{}.{}:{}.{}", facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec, facts.st_ctim.tv_sec,
                     facts.st_ctim.tv_nsec);
}

/// A write within the file system's last tick would leave the times as they are.
bool has_settled(const struct stat& facts) {
  const auto tick = facts.st_ctim.tv_nsec == 0 ? 2000ms : 20ms;
  const auto changed = std::chrono::seconds(facts.st_ctim.tv_sec) + std::chrono::nanoseconds(facts.st_ctim.tv_nsec);
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - changed) > tick;
}

}  // namespace

fs::path data_cache_folder() {
  if (const auto folder = environment("TRAINYARD_DATA_CACHE")) return *folder;
  return cache_folder() / "data";
}

std::string content_hash(const fs::path& file) {
  struct stat facts{};
  if (::stat(file.c_str(), &facts) != 0 || facts.st_size < kRememberedBytes) return hash_file(file);

  const fs::path note = hashes_folder() / fmt::format("{:x}-{:x}", facts.st_dev, facts.st_ino);
  std::string stamp;
  std::string hash;
  if (std::ifstream(note) >> stamp >> hash && stamp == stamp_of(facts)) return hash;

  if (!has_settled(facts)) std::this_thread::sleep_for(25ms);
  const bool is_settled = has_settled(facts);
  hash = hash_file(file);
  try {
    fs::create_directories(hashes_folder());
    if (is_settled) replace_file(note, fmt::format("{} {}\n", stamp_of(facts), hash), Durability::kCached);
  } catch (const std::system_error&) {
    return hash;  // Without the note, the next start only takes longer.
  }
  return hash;
}

void forget_old_hashes() {
  const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(90);
  std::error_code ignored;
  for (const fs::directory_entry& note : fs::directory_iterator(hashes_folder(), ignored)) {
    if (note.last_write_time(ignored) < oldest) fs::remove(note, ignored);
  }
}

}  // namespace trainyard
