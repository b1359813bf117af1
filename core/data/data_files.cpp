#include "data/data_files.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/error.h"
#include "base/files.h"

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

std::string extension(const fs::path& path) {
  std::string text = path.extension().string();
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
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

std::vector<fs::path> files_below(const std::string& key, const fs::path& folder) {
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::recursive_directory_iterator(); ++entry) {
    const std::string ending = extension(entry->path());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() && (readable_formats().contains(ending) || other_formats().contains(ending))) {
      files.push_back(entry->path());
    }
  }
  if (files.empty()) {
    throw SettingError(
        key, fmt::format("The folder {} holds no data. Trainyard reads {} files.", folder.string(), kReadable));
  }
  std::ranges::sort(files);
  return files;
}

/// Leading folders that exist are taken literally, since a recipe's own folder may be called "tests [old]".
std::string glob_pattern(const fs::path& source) {
  fs::path folder = source.parent_path();
  while (folder.has_relative_path() && !fs::is_directory(folder)) folder = folder.parent_path();
  std::string pattern;
  for (const char letter : folder.string()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern + source.string().substr(folder.string().size());
}

std::vector<fs::path> matches(const std::string& key, const fs::path& source) {
  if (fs::exists(source)) return {source};
  const std::string name = source.string();
  if (name.find("**") != std::string::npos) {
    throw SettingError(key, fmt::format("** is not supported in {}. Name a folder to read every file below it.", name));
  }
  glob_t found{};
  std::vector<fs::path> paths;
  if (::glob(glob_pattern(source).c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) paths.emplace_back(path);
  }
  ::globfree(&found);
  if (paths.empty()) {
    const bool is_glob = name.find_first_of("*?") != std::string::npos;
    throw SettingError(key, fmt::format("{} {}.", is_glob ? "No file matches" : "There is no file or folder", name));
  }
  std::ranges::sort(paths);  // Not by glob, whose order follows the locale.
  return paths;
}

}  // namespace

std::vector<DataFile> find_data_files(const std::string& key, const std::vector<fs::path>& sources) {
  if (sources.empty()) throw SettingError(key, "Name a data file, a folder or a glob.");
  std::vector<DataFile> files;
  try {
    for (const fs::path& source : sources) {
      for (const fs::path& match : matches(key, source)) {
        for (const fs::path& path : fs::is_directory(match) ? files_below(key, match) : std::vector{match}) {
          files.push_back(identify(key, path));
        }
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw SettingError(key, fmt::format("Cannot read {}: {}.", error.path1().string(), error.code().message()));
  }
  return files;
}

}  // namespace trainyard
