#include "data/data_files.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "data/field_names.h"
#include "data/paths.h"

namespace trainyard {
namespace {

constexpr std::string_view kReadable = ".jsonl, .json, .csv, .tsv and .txt (also as .gz or .zst), .parquet and .arrow";

const std::map<std::string, FileFormat>& readable_formats() {
  using enum FileFormat;
  static const std::map<std::string, FileFormat> kFormats = {
      {".jsonl", kJsonLines}, {".ndjson", kJsonLines}, {".json", kJson},     {".csv", kCsv},
      {".tsv", kCsv},         {".txt", kText},         {".parquet", kArrow}, {".pq", kArrow},
      {".arrow", kArrow},     {".arrows", kArrow},     {".feather", kArrow}, {".ipc", kArrow}};
  return kFormats;
}

/// Data that we cannot read. A folder that holds some is refused rather than trained on in part.
const std::map<std::string, std::string>& other_formats() {
  static const std::map<std::string, std::string> kFormats = {{".xlsx", "Excel"}, {".xls", "Excel"}, {".bz2", "bzip2"},
                                                              {".xz", "xz"},      {".zip", "zip"},   {".tar", "tar"}};
  return kFormats;
}

bool is_packed(const fs::path& path) {
  const std::string ending = extension(path);
  return ending == ".gz" || ending == ".gzip" || ending == ".zst" || ending == ".zstd";
}

std::string format_ending(const fs::path& path) { return extension(is_packed(path) ? path.stem() : path); }

/// What people and the datasets library keep beside the rows: descriptions, and the results of its transformations.
bool is_bookkeeping(const fs::path& file) {
  static const std::set<std::string> kPapers = {"readme.txt", "license.txt", "licence.txt", "copying.txt",
                                                "notice.txt"};
  if (kPapers.contains(plain_name(file.filename().string()))) return true;
  const std::string name = file.filename().string();
  if (name == "dataset_info.json" || name == "dataset_infos.json") return true;
  std::error_code unreadable;
  return (name == "state.json" || (name.starts_with("cache-") && name.ends_with(".arrow"))) &&
         fs::exists(file.parent_path() / "dataset_info.json", unreadable);
}

DataFile identify(const std::string& key, const fs::path& path) {
  std::error_code unreadable;
  if (fs::is_other(path, unreadable)) {
    throw SettingError(
        key,
        fmt::format("{} is a pipe or a device, which cannot be read twice. Save the data in a file.", path.string()));
  }
  if (path.filename() == "dataset_dict.json") {
    throw SettingError(key, fmt::format("{} holds several splits. Name the folder of one, such as {}.",
                                        path.parent_path().string(), (path.parent_path() / "train").string()));
  }
  const std::string ending = format_ending(path);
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
    const std::string ending = format_ending(file);
    return is_bookkeeping(file) ||
           (!readable_formats().contains(ending) && !other_formats().contains(ending) && !is_packed(file));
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
  for (std::size_t source = 0; source < sources.size(); ++source) {
    for (const fs::path& match : expand_sources(key, {sources[source]})) {
      for (const fs::path& path : is_folder(match) ? data_files_below(key, match) : std::vector{match}) {
        files.emplace_back(identify(key, path)).source = source;
      }
    }
  }
  return files;
}

}  // namespace trainyard
