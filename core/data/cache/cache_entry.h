#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/files.h"
#include "base/json.h"
#include "base/progress.h"

namespace trainyard {

/// One folder in the data cache: immutable memory-mapped files, plus JSON metadata. An open entry is never evicted.
class CacheEntry {
 public:
  /// Writes the files into an empty folder and returns the metadata.
  using Builder = std::function<Json(const fs::path&)>;

  /// Cleanup scans the whole cache, which is too slow to repeat for each of thousands of shards.
  enum class Cleanup : std::uint8_t { kNow, kLater };

  /// Builds the entry if it is missing or corrupt. When several processes ask at once, one builds and the others wait.
  static CacheEntry open(const std::string& key, const Builder& build, const ProgressSink& progress,
                         Cleanup cleanup = Cleanup::kNow);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const Json& metadata() const { return metadata_; }
  /// False if the cache is not writable, in which case the entry lasts only as long as this object.
  [[nodiscard]] bool is_persistent() const { return !folder_.empty(); }

  /// Empty if there is no such file.
  template <typename Item>
  [[nodiscard]] std::span<const Item> array(const std::string& name) const {
    const auto file = files_.find(name);
    if (file == files_.end()) return {};
    return {static_cast<const Item*>(file->second.memory.get()), file->second.size / sizeof(Item)};
  }

  /// Calls `compute` the first time that `name` is requested from this entry, and stores the result in the entry.
  [[nodiscard]] Json memoize(const std::string& name, const std::function<Json()>& compute) const;

 private:
  struct Mapping {
    std::shared_ptr<void> memory;
    std::size_t size = 0;
  };

  CacheEntry() = default;
  static Mapping map(const fs::path& path);
  /// Returns nothing unless every file matches its checksum.
  static std::optional<CacheEntry> load(const std::string& key, const fs::path& folder);
  static CacheEntry build_in(const fs::path& parent, const std::string& key, const Builder& build);

  std::string key_;
  fs::path folder_;
  Json metadata_;
  std::map<std::string, Mapping> files_;
  std::optional<File> in_use_;
};

/// Removes the pages of a mapped cache file from this process's resident memory. The file stays readable.
void drop_resident_pages(std::span<const std::byte> file);

}  // namespace trainyard
