#include "data/data_files.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/files.h"
#include "data/paths.h"

namespace trainyard {
namespace {

constexpr std::string_view kReadable = ".jsonl, .json and .txt";

const std::map<std::string, FileFormat>& readable_formats() {
  static const std::map<std::string, FileFormat> kFormats = {{".jsonl", FileFormat::kJsonLines},
                                                             {".ndjson", FileFormat::kJsonLines},
                                                             {".json", FileFormat::kJson},
                                                             {".txt", FileFormat::kText}};
  return kFormats;
}

/// Data that we cannot read. A folder that holds some is refused rather than trained on in part.
const std::map<std::string, std::string>& other_formats() {
  static const std::map<std::string, std::string> kFormats = {
      {".csv", "CSV"},    {".tsv", "TSV"}, {".parquet", "Parquet"}, {".arrow", "Arrow"},
      {".xlsx", "Excel"}, {".gz", "gzip"}, {".zst", "zstd"},        {".bz2", "bzip2"},
      {".xz", "xz"},      {".zip", "zip"}, {".tar", "tar"}};
  return kFormats;
}

DataFile identify(const std::string& key, const fs::path& path) {
  const std::string ending = extension(path);
  if (readable_formats().contains(ending)) return {path, readable_formats().at(ending)};
  if (other_formats().contains(ending)) {
    throw SettingError(key, fmt::format("{} is in the {} format, which Trainyard does not read. It reads {} files.",
                                        path.string(), other_formats().at(ending), kReadable));
  }
  throw SettingError(key, fmt::format("Cannot tell the format of {} from its name. Trainyard reads {} files.",
                                      path.string(), kReadable));
}

std::vector<fs::path> data_files_below(const std::string& key, const fs::path& folder) {
  std::vector<fs::path> files = files_below(folder);
  std::erase_if(files, [](const fs::path& file) {
    return !readable_formats().contains(extension(file)) && !other_formats().contains(extension(file));
  });
  if (files.empty()) {
    throw SettingError(
        key, fmt::format("The folder {} holds no data. Trainyard reads {} files.", folder.string(), kReadable));
  }
  return files;
}

}  // namespace

std::vector<DataFile> find_data_files(const std::string& key, const std::vector<fs::path>& sources) {
  std::vector<DataFile> files;
  for (const fs::path& match : expand_sources(key, sources)) {
    for (const fs::path& path : is_folder(match) ? data_files_below(key, match) : std::vector{match}) {
      files.push_back(identify(key, path));
    }
  }
  return files;
}

}  // namespace trainyard
