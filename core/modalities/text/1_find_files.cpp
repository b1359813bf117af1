#include "modalities/text/1_find_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/error.h"
#include "base/files.h"
#include "data/io/paths.h"
#include "data/io/splits.h"
#include "modalities/text/fields/field_names.h"
#include "recipe/recipe.h"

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

/// Unsupported data formats. A folder that contains one is rejected rather than partly trained on.
const std::map<std::string, std::string>& other_formats() {
  static const std::map<std::string, std::string> kFormats = {{".xlsx", "Excel"}, {".xls", "Excel"}, {".bz2", "bzip2"},
                                                              {".xz", "xz"},      {".zip", "zip"},   {".tar", "tar"}};
  return kFormats;
}

bool is_spreadsheet(const std::string& ending) {
  static const std::set<std::string> kEndings = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"};
  return kEndings.contains(ending);
}

bool is_compressed(const fs::path& path) {
  const std::string ending = extension(path);
  return ending == ".gz" || ending == ".gzip" || ending == ".zst" || ending == ".zstd";
}

std::string format_extension(const fs::path& path) { return extension(is_compressed(path) ? path.stem() : path); }

/// Whether a file is documentation, configuration or a cache of the datasets library, rather than data.
bool is_auxiliary_file(const fs::path& file) {
  static const std::set<std::string> kDocuments = {"readme",    "license",      "licence",     "copying",
                                                   "notice",    "requirements", "constraints", "cmakelists",
                                                   "changelog", "authors",      "robots"};
  static const std::set<std::string> kSettings = {"dataset_info.json", "dataset_infos.json", "dataset_metadata.json",
                                                  "config.json",       "ds_config.json",     "package.json",
                                                  "package_lock.json"};
  const std::string name = file.filename().string();
  const std::string plain = normalize_name(name);
  if (kSettings.contains(plain)) return true;
  if (extension(file) == ".txt" &&
      (kDocuments.contains(normalize_name(file.stem().string())) || plain.starts_with("requirements_")))
    return true;
  std::error_code unreadable;
  return (name == "state.json" || (name.starts_with("cache-") && name.ends_with(".arrow"))) &&
         fs::exists(file.parent_path() / "dataset_info.json", unreadable);
}

/// Runs, models and Python environments are full of .json and .txt files.
bool is_tool_folder(const fs::path& folder) {
  const auto has = [&](const char* name) {
    std::error_code unreadable;
    return fs::exists(folder / name, unreadable);
  };
  return has("control/status.json") || has("control/unfinished") || (has("recipe.yaml") && has("events.jsonl")) ||
         has("tokenizer_config.json") || has("adapter_config.json") || has("pyvenv.cfg") ||
         folder.filename() == "node_modules";
}

std::vector<fs::path> data_files_below(const std::string& key, const fs::path& folder) {
  std::vector<fs::path> files = files_below(folder, is_tool_folder);
  std::erase_if(files, [](const fs::path& file) {
    const std::string ending = format_extension(file);
    return is_auxiliary_file(file) ||
           (!readable_formats().contains(ending) && !other_formats().contains(ending) && !is_compressed(file));
  });
  if (files.empty()) {
    throw SettingError(
        key, fmt::format("The folder {} holds no data. Trainyard reads {} files.", folder.string(), kReadable));
  }
  return files;
}

/// Returns the part of a path that decides its split. The file name takes precedence, as in training_data/test.jsonl.
fs::path split_part_of(const fs::path& file, const fs::path& root) {
  const fs::path name = file.filename();
  return is_held_out_split(name) || is_training_split(name) ? name : file.lexically_relative(root);
}

std::vector<fs::path> files_of(const fs::path& source, SplitFilter& splits) {
  std::vector<fs::path> files;
  for (const fs::path& match : expand_sources(splits.key(), {source})) {
    if (match == source && !is_folder(match)) return {match};
    if (match != source && (is_auxiliary_file(match) || is_tool_folder(match))) continue;
    std::ranges::copy(is_folder(match) ? data_files_below(splits.key(), match) : std::vector{match},
                      std::back_inserter(files));
  }
  const fs::path root = glob_root(source);
  const auto split_part = [&](const fs::path& file) { return split_part_of(file, root); };
  // A split that the recipe names directly is used, unless it only looks like one, such as dev-data/ containing
  // train.jsonl.
  const bool is_named = is_held_out_split(root == source ? source.filename() : source.lexically_relative(root));
  const bool has_training = std::ranges::any_of(files, is_training_split, split_part);
  if (is_named && !has_training) return files;
  for (const fs::path& file : files) {
    if (has_training || splits.key() != "data.train" || !is_held_out_split(split_part(file))) continue;
    const fs::path relative = file.lexically_relative(root);
    const auto is_plain = [](const fs::path& name) { return is_only_held_out_name(name.stem().stem()); };
    if (std::ranges::any_of(relative, is_plain)) continue;
    throw SettingError("data.train",
                       fmt::format("By its name, {} may be a validation or test split. List the files to train "
                                   "on, or put \"train\" into their names.",
                                   file.string()));
  }
  return splits.select(std::move(files), split_part);
}

/// Many datasets come with notes or label lists, which would otherwise be trained on line by line.
void reject_stray_text(const std::string& key, const fs::path& folder, std::span<const DataFile> files) {
  const auto text = std::ranges::find(files, FileFormat::kText, &DataFile::format);
  if (text == files.end() || std::ranges::count(files, FileFormat::kText, &DataFile::format) == std::ssize(files))
    return;
  throw SettingError(
      key,
      fmt::format(
          "{} holds plain text, such as {}, beside files of rows. Name the files to train on, or a glob such as {}.",
          folder.string(), text->path.filename().string(), (folder / "*.jsonl").string()));
}

/// Returns canonical paths. Skips entries that data.train also has, since split rules already separate their files.
std::set<fs::path> validation_files(const DataSettings& data) {
  std::set<fs::path> files;
  SplitFilter splits("data.validation");
  for (const fs::path& source : data.validation) {
    if (std::ranges::count(data.train, source) > 0) continue;
    for (const fs::path& file : files_of(source, splits)) files.insert(fs::weakly_canonical(file));
  }
  return files;
}

WantedRows wanted_rows(const DataSettings& data, bool is_training, const fs::path& source, const fs::path& file) {
  // A folder that the recipe does not name, such as ~/dev, says nothing about a split.
  const bool is_one_split =
      is_only_held_out_name(file.stem()) || (is_folder(source) && is_only_held_out_name(file.parent_path().filename()));
  if (is_one_split && !is_training_split(file.filename())) return WantedRows::kAll;
  if (is_training) return WantedRows::kTraining;
  return std::ranges::count(data.train, source) > 0 ? WantedRows::kHeldOut : WantedRows::kAll;
}

}  // namespace

DataFile identify_data_file(const std::string& key, const fs::path& path) {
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
  const std::string ending = format_extension(path);
  if (readable_formats().contains(ending)) return {path, readable_formats().at(ending)};
  if (is_spreadsheet(ending)) {
    throw SettingError(key,
                       fmt::format("{} is a workbook in Excel's or a similar format, which Trainyard does not read. "
                                   "Save its sheet as CSV: in Excel, choose File > Save As > CSV UTF-8.",
                                   path.string()));
  }
  if (other_formats().contains(ending)) {
    throw SettingError(key, fmt::format("{} is in the {} format, which Trainyard does not read. It reads {} files.",
                                        path.string(), other_formats().at(ending), kReadable));
  }
  throw SettingError(key, fmt::format("Cannot tell the format of {} from its name. Trainyard reads {} files.",
                                      path.string(), kReadable));
}

std::vector<DataFile> find_data_files(const Recipe& recipe, const std::string& key, std::vector<std::string>& notices) {
  const bool is_training = key == "data.train";
  const std::vector<fs::path>& sources = is_training ? recipe.data.train : recipe.data.validation;
  const std::set<fs::path> held_out = is_training ? validation_files(recipe.data) : std::set<fs::path>();
  SplitFilter splits(key);
  std::vector<DataFile> files;
  for (std::size_t source = 0; source < sources.size(); ++source) {
    const std::size_t before = files.size();
    const std::vector<fs::path> paths = files_of(sources[source], splits);
    const auto is_held_out = [&](const fs::path& path) {
      return !held_out.empty() && held_out.contains(fs::weakly_canonical(path));
    };
    // If both settings name exactly the same files, the overlap is intended.
    const bool has_others = !std::ranges::all_of(paths, is_held_out);
    for (const fs::path& path : paths) {
      if (has_others && is_held_out(path)) {
        splits.record_left_out(path.string());
        continue;
      }
      DataFile& file = files.emplace_back(identify_data_file(key, path));
      file.source = source;
      file.rows = wanted_rows(recipe.data, is_training, sources[source], path);
    }
    if (has_chat_rows(recipe.task) && is_folder(sources[source]))
      reject_stray_text(key, sources[source], std::span(files).subspan(before));
    if (files.size() > before) continue;
    throw SettingError(
        key, fmt::format("No data file is left in {}. {}", sources[source].string(), fmt::join(splits.notices(), " ")));
  }
  std::ranges::copy(splits.notices(), std::back_inserter(notices));
  return files;
}

}  // namespace trainyard
