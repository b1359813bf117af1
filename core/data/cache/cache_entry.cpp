#include "data/cache/cache_entry.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "data/cache/cache_folder.h"

// KEY.entry is a complete entry, KEY.draft-XXXXXX is one being built, and KEY.lock is held by its builder.

namespace trainyard {
namespace {

constexpr const char* kManifest = "manifest";
constexpr std::size_t kHashDigits = 16;

void write_checked(const fs::path& file, const Json& value) {
  const std::string text = json_line(value);
  replace_file(file, hash_text(text) + text, Durability::kCached);
}

/// Empty if the file is absent or damaged.
std::optional<Json> read_checked(const fs::path& file) {
  try {
    const std::string content = read_file(file);
    const std::string_view text = std::string_view(content).substr(std::min(kHashDigits, content.size()));
    if (content.starts_with(hash_text(text))) return Json::parse(text);
  } catch (const FileError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// Returns nothing while another process holds the lock. On a file system without locks every caller succeeds, which
/// wastes work but is safe.
std::optional<File> try_lock(const fs::path& path) {
  File file = File::append(path);
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return std::nullopt;
  // The previous holder may have deleted the lock file in the meantime.
  struct stat held{};
  struct stat named{};
  if (::fstat(file.descriptor(), &held) != 0 || ::stat(path.c_str(), &named) != 0) return std::nullopt;
  return held.st_ino == named.st_ino ? std::optional(std::move(file)) : std::nullopt;
}

class ScopedRemove {
 public:
  explicit ScopedRemove(fs::path path) : path_(std::move(path)) {}
  ScopedRemove(const ScopedRemove&) = delete;
  ScopedRemove& operator=(const ScopedRemove&) = delete;
  ~ScopedRemove() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

 private:
  fs::path path_;
};

std::int64_t cache_limit_bytes() {
  constexpr double kLargest = 1e9;
  const std::string text = environment("TRAINYARD_DATA_CACHE_GB").value_or("50");
  double gigabytes = -1;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), gigabytes);
  if (result.ptr != text.data() + text.size() || !(gigabytes >= 0)) {
    throw InputError(fmt::format("TRAINYARD_DATA_CACHE_GB is '{}'. It must be a number of gigabytes.", text));
  }
  return static_cast<std::int64_t>(std::min(gigabytes, kLargest) * 1e9);
}

/// The user may keep other files in the cache folder.
bool is_cache_item(const fs::path& path, std::string_view ending) {
  const std::string key = path.stem().string();
  return key.size() == kHashDigits && key.find_first_not_of("0123456789abcdef") == std::string::npos &&
         path.extension().string().starts_with(ending);
}

void remove_abandoned_drafts(const fs::path& cache) {
  for (const fs::directory_entry& item : fs::directory_iterator(cache)) {
    if (!is_cache_item(item, ".draft-")) continue;
    const fs::path lock_file = fs::path(item).replace_extension(".lock");
    const File lock = File::append(lock_file);
    if (::flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) continue;
    fs::remove_all(item);
    fs::remove(lock_file);
  }
}

/// Evicts the least recently used entries first.
void evict_to_limit(const fs::path& cache, std::int64_t limit) {
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& item : fs::directory_iterator(cache)) {
    if (is_cache_item(item, ".entry") && ::access(item.path().c_str(), R_OK | W_OK) == 0) {
      entries.emplace_back(item.last_write_time(), item);
    }
  }
  std::ranges::sort(entries, std::greater());
  std::int64_t total = 0;
  for (const auto& [used, folder] : entries) {
    for (const fs::directory_entry& file : fs::directory_iterator(folder))
      total += static_cast<std::int64_t>(file.file_size());
    if (total <= limit) continue;
    if (const std::optional<File> unused = try_lock(folder / kManifest)) fs::remove_all(folder);
  }
}

/// Other processes clean up concurrently, so a file that has just disappeared is not an error.
void ignore_file_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::system_error&) {
    return;
  }
}

}  // namespace

CacheEntry CacheEntry::open(const std::string& key, const Builder& build, const ProgressSink& progress,
                            Cleanup cleanup) {
  constexpr std::chrono::milliseconds kPoll{50};
  const fs::path cache = data_cache_folder();
  const fs::path folder = cache / (key + ".entry");
  const std::int64_t limit = cache_limit_bytes();
  if (std::optional<CacheEntry> found = load(key, folder)) return std::move(*found);

  std::error_code error;
  fs::create_directories(cache, error);
  if (error || ::access(cache.c_str(), W_OK) != 0) return build_in(fs::temp_directory_path(), key, build);
  if (cleanup == Cleanup::kNow) ignore_file_errors([&] { remove_abandoned_drafts(cache); });

  const fs::path lock_file = cache / (key + ".lock");
  std::optional<File> lock;
  while (!(lock = try_lock(lock_file))) {
    if (progress) progress({"Waiting for another process to tokenize the same data"});
    std::this_thread::sleep_for(kPoll);
  }
  const ScopedRemove used_lock(lock_file);
  if (std::optional<CacheEntry> found = load(key, folder)) return std::move(*found);
  fs::remove_all(folder, error);
  CacheEntry entry = build_in(cache, key, build);
  if (cleanup == Cleanup::kLater) return entry;
  ignore_file_errors([&] { evict_to_limit(cache, limit); });
  ignore_file_errors(remove_old_hashes);
  return entry;
}

Json CacheEntry::memoize(const std::string& name, const std::function<Json()>& compute) const {
  if (!is_persistent()) return compute();
  if (std::optional<Json> known = read_checked(folder_ / name)) return std::move(*known);
  Json value = compute();
  ignore_file_errors([&] { write_checked(folder_ / name, value); });
  return value;
}

CacheEntry::Mapping CacheEntry::map(const fs::path& path) {
  const File file = File::open(path);
  const std::size_t size = file.size();
  if (size == 0) return {};
  void* memory = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "Cannot map " + path.string());
  return {{memory, [size](void* mapped) { ::munmap(mapped, size); }}, size};
}

std::optional<CacheEntry> CacheEntry::load(const std::string& key, const fs::path& folder) {
  try {
    CacheEntry entry;
    entry.in_use_ = File::open(folder / kManifest);
    ::flock(entry.in_use_->descriptor(), LOCK_SH);
    const std::optional<Json> manifest = read_checked(folder / kManifest);
    if (!manifest) return std::nullopt;
    for (const auto& [name, hash] : manifest->at("files").items()) {
      if (content_hash(folder / name) != hash.get<std::string>()) return std::nullopt;
      entry.files_[name] = map(folder / name);
    }
    entry.key_ = key;
    entry.folder_ = folder;
    entry.metadata_ = manifest->at("facts");
    ::utimensat(AT_FDCWD, folder.c_str(), nullptr, 0);  // Marks it as recently used.
    return entry;
  } catch (const FileError&) {
    return std::nullopt;
  }
}

CacheEntry CacheEntry::build_in(const fs::path& parent, const std::string& key, const Builder& build) {
  std::string draft = (parent / (key + ".draft-XXXXXX")).string();
  try {
    if (::mkdtemp(draft.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "Cannot write in " + parent.string());
    }
    const ScopedRemove unless_renamed(draft);
    Json manifest = {{"facts", build(draft)}, {"files", Json::object()}};
    for (const fs::directory_entry& file : fs::directory_iterator(draft)) {
      // A large file's checksum is not recomputed, so the file must be on disk before a power cut can corrupt it.
      if (File made = File::open(file); made.size() >= kCachedHashBytes) made.sync();
      manifest["files"][file.path().filename().string()] = content_hash(file);
    }
    write_checked(fs::path(draft) / kManifest, manifest);
    std::optional<CacheEntry> entry = load(key, draft);
    if (!entry) throw std::system_error(EIO, std::generic_category(), "Cannot read back " + draft);

    // Mappings outlive file names, so this process can use the entry even if the rename fails.
    const fs::path place = parent / (key + ".entry");
    const bool is_persistent = parent == data_cache_folder() && ::rename(draft.c_str(), place.c_str()) == 0;
    entry->folder_ = is_persistent ? place : fs::path();
    return std::move(*entry);
  } catch (const std::system_error& error) {
    const bool is_disk_full = error_info(error).kind == ErrorKind::kDiskFull;
    throw InputError(is_disk_full ? ErrorKind::kDiskFull : ErrorKind::kBadInput,
                     fmt::format("{}. Make room for the tokenized data, or set TRAINYARD_DATA_CACHE to another folder.",
                                 error.what()));
  }
}

void drop_resident_pages(std::span<const std::byte> file) {
  ::madvise(const_cast<std::byte*>(file.data()), file.size(), MADV_DONTNEED);  // NOLINT(*-const-cast)
}

}  // namespace trainyard
