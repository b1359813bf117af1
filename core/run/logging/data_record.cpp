#include "run/logging/data_record.h"

#include <set>

#include "base/files.h"
#include "base/hash.h"
#include "base/versioned.h"
#include "data/cache/cache_folder.h"
#include "modalities/traits.h"
#include "recipe/recipe.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

/// The key of a stamp that covers all files (see ModalityTraits::stamp_all_data).
constexpr const char* kAllFiles = "";

/// Finds the files of samples `first` to `last` by bisection, since each file's samples are contiguous in a source.
void add_files(const Dataset& dataset, std::int64_t first, std::int64_t last, std::set<std::string>& files) {
  const std::string first_file = dataset.origin(first).file;
  const std::string last_file = dataset.origin(last).file;
  files.insert({first_file, last_file});
  if (first_file == last_file || last - first < 2) return;
  const std::int64_t middle = first + (last - first) / 2;
  add_files(dataset, first, middle, files);
  add_files(dataset, middle, last, files);
}

}  // namespace

DataStamps DataStamps::take(const Recipe& recipe, const std::vector<std::string>& files) {
  ByFile stamps;
  const ModalityTraits& traits = traits_of(recipe.task);
  if (traits.stamp_all_data != nullptr) {
    stamps[kAllFiles] = traits.stamp_all_data(recipe);
  } else if (traits.has_text_rows) {
    for (const std::string& file : files) stamps[file] = content_hash(file);
  }
  return DataStamps(std::move(stamps));
}

std::string DataStamps::of(const std::vector<std::string>& files) const {
  if (const auto all = stamps_.find(kAllFiles); all != stamps_.end()) return all->second;
  Hasher hasher;
  for (const std::string& file : files) {
    if (const auto stamp = stamps_.find(file); stamp != stamps_.end()) hasher.add(stamp->second);
  }
  return hasher.digest();
}

DataRecord DataRecord::read(const fs::path& run) {
  if (!fs::exists(run / run_files::kData)) return {};
  return read_fields(run / run_files::kData, [](const Json& json) {
    DataStamps::ByFile stamps;
    for (const Json& pair : json.at("stamps")) stamps[pair.at(0)] = pair.at(1);
    return DataRecord{DataStamps(std::move(stamps)), json.at("validation")};
  });
}

void DataRecord::write(const fs::path& run) const {
  // As pairs, since an object with a key for each of many files is slow to build.
  Json pairs = Json::array();
  for (const auto& [file, stamp] : stamps.by_file()) pairs.push_back(Json::array({file, stamp}));
  replace_file(run / run_files::kData, json_line({{"stamps", pairs}, {"validation", validation}}) + "\n");
}

std::vector<std::string> text_files_of(const Dataset& dataset, Task task) {
  if (!traits_of(task).has_text_rows) return {};
  std::set<std::string> files;
  for (const Source& source : dataset.sources()) {
    if (source.size > 0) add_files(dataset, source.first, source.first + source.size - 1, files);
  }
  return {files.begin(), files.end()};
}

}  // namespace trainyard
