#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "recipe/choices.h"

namespace trainyard {

/// By file, a value that changes when its rows do.
class DataStamps {
 public:
  using ByFile = std::map<std::string, std::string>;

  DataStamps() = default;
  explicit DataStamps(ByFile stamps) : stamps_(std::move(stamps)) {}

  /// Of what those of the recipe's files hold now. Throws InputError if one cannot be read.
  static DataStamps take(const Recipe& recipe, const std::vector<std::string>& files);

  /// One value for these files together.
  [[nodiscard]] std::string of(const std::vector<std::string>& files) const;
  [[nodiscard]] const ByFile& by_file() const { return stamps_; }

 private:
  ByFile stamps_;
};

/// The data that a run was last launched with, beyond the fingerprint of its training samples.
struct DataRecord {
  DataStamps stamps;
  std::string validation;  ///< The fingerprint of those samples. Empty if there are none.

  /// Empty for a run that has no record.
  static DataRecord read(const std::filesystem::path& run);
  void write(const std::filesystem::path& run) const;
};

/// Those that its samples begin in. None for clips and images, which may have a file each.
std::vector<std::string> text_files_of(const Dataset& dataset, Task task);

}  // namespace trainyard
