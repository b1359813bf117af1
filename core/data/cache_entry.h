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

/// A folder in the data cache: files that never change, mapped into memory, and some facts about them. It is not
/// evicted while it is open.
class CacheEntry {
 public:
  /// Writes the files into an empty folder, and returns the facts.
  using Builder = std::function<Json(const fs::path&)>;

  /// Tidying walks the whole cache, which is too slow to do for each of thousands of shards.
  enum class Tidying : std::uint8_t { kNow, kLater };

  /// Builds the entry if it is absent or damaged. Of processes that ask together, one builds and the others wait.
  static CacheEntry open(const std::string& key, const Builder& build, const ProgressSink& progress,
                         Tidying tidying = Tidying::kNow);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const Json& facts() const { return facts_; }
  /// False where the cache could not be written, so that the entry lasts only as long as this object.
  [[nodiscard]] bool is_kept() const { return !folder_.empty(); }

  /// Empty if there is no such file.
  template <typename Item>
  [[nodiscard]] std::span<const Item> array(const std::string& name) const {
    const auto file = files_.find(name);
    if (file == files_.end()) return {};
    return {static_cast<const Item*>(file->second.memory.get()), file->second.size / sizeof(Item)};
  }

  /// What `compute` gave when this entry was first asked for `name`.
  [[nodiscard]] Json remembered(const std::string& name, const std::function<Json()>& compute) const;

 private:
  struct Mapping {
    std::shared_ptr<void> memory;
    std::size_t size = 0;
  };

  CacheEntry() = default;
  static Mapping map(const fs::path& path);
  /// Empty unless every file is whole.
  static std::optional<CacheEntry> load(const std::string& key, const fs::path& folder);
  static CacheEntry build_in(const fs::path& parent, const std::string& key, const Builder& build);

  std::string key_;
  fs::path folder_;
  Json facts_;
  std::map<std::string, Mapping> files_;
  std::optional<File> in_use_;
};

}  // namespace trainyard
