#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "recipe/choices.h"

namespace trainyard {

/// A content hash for each data file, to detect later changes.
class DataStamps {
 public:
  using ByFile = std::map<std::string, std::string>;

  DataStamps() = default;
  explicit DataStamps(ByFile stamps) : stamps_(std::move(stamps)) {}

  /// Hashes the current contents of `files`. Throws InputError if one cannot be read.
  static DataStamps take(const Recipe& recipe, const std::vector<std::string>& files);

  /// Combines the hashes of these files.
  [[nodiscard]] std::string of(const std::vector<std::string>& files) const;
  [[nodiscard]] const ByFile& by_file() const { return stamps_; }

 private:
  ByFile stamps_;
};

/// What a run records about its data at each launch, in addition to the fingerprint of its training samples.
struct DataRecord {
  DataStamps stamps;
  std::string validation;  ///< The validation samples' fingerprint. Empty if there are none.

  /// Empty for a run that has no record.
  static DataRecord read(const std::filesystem::path& run);
  void write(const std::filesystem::path& run) const;
};

/// Returns the files that the samples come from. Empty for clips and images, which may have one file each.
std::vector<std::string> text_files_of(const Dataset& dataset, Task task);

}  // namespace trainyard
