#include "data/io/media_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "data/io/arrow_rows.h"
#include "data/io/file_rows.h"
#include "data/io/paths.h"
#include "data/io/row_report.h"

namespace trainyard {
namespace {

bool is_file_column(const std::string& column) { return column == "file_name" || column.ends_with("_file_name"); }

ClassNames class_names_in(std::string_view features) {
  const Json description = Json::parse(features, nullptr, false);
  const Json::json_pointer place("/info/features");
  ClassNames names = Json::object();
  if (!description.is_object() || !description.contains(place)) return names;
  for (const auto& [column, feature] : description.at(place).items()) {
    if (!feature.contains("names") || !feature["names"].is_array()) continue;
    const Json& classes = feature["names"];
    if (std::ranges::all_of(classes, &Json::is_string)) {
      names[column] = classes;
    }
  }
  return names;
}

void name_classes(Json& fields, const ClassNames& names) {
  for (const auto& [column, classes] : names.items()) {
    if (!fields.contains(column) || !fields[column].is_number_integer()) continue;
    // A test set's labels are withheld as -1.
    const std::int64_t number = fields[column];
    fields[column] = number >= 0 && number < std::ssize(classes) ? classes[number] : Json();
    if (names.size() == 1 && !fields.contains("label")) fields["label"] = Json(fields[column]);
  }
}

MediaRow parsed(const fs::path& table, RawRow raw, const MediaColumns& columns) {
  MediaRow row{.line = raw.line};
  try {
    row.fields = parse_row(table, std::move(raw));
    row.name = file_named_in(row.fields, columns.files);
  } catch (const FileError&) {
    row.error = note_of(std::current_exception(), table).text;
  }
  return row;
}

/// Returns the file embedded in the first of `columns.files`, or else in the only column that embeds one.
std::optional<std::string_view> held_file(const ArrowRow& row, const Json& fields, const MediaColumns& columns) {
  for (const std::string& column : columns.files) {
    if (row.files.contains(column)) return row.files.at(column);
    // Another column's file, such as a mask, must not replace a missing one.
    if (fields.contains(column) && !fields[column].is_string()) return std::nullopt;
  }
  if (row.files.size() != 1 || fields[row.files.begin()->first].is_string()) return std::nullopt;
  return row.files.begin()->second;
}

}  // namespace

bool is_arrow_table(const fs::path& path) {
  static const std::set<std::string> kExtensions = {".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc"};
  return kExtensions.contains(extension(path));
}

bool is_media_table(const fs::path& path) {
  return is_arrow_table(path) || extension(path) == ".csv" || extension(path) == ".tsv";
}

bool is_metadata(const fs::path& path) {
  return path.stem() == "metadata" && (is_media_table(path) || extension(path) == ".jsonl");
}

std::vector<fs::path> metadata_among(const std::vector<fs::path>& files) {
  std::vector<fs::path> found;
  std::set<fs::path> folders;
  for (const fs::path& file : files) {
    if (!is_metadata(file)) continue;
    if (!folders.insert(file.parent_path()).second) {
      throw FileError(file, "Its folder has another metadata file too. Name the one to read.");
    }
    found.push_back(file);
  }
  return found;
}

ClassNames read_media_rows(const fs::path& table, const std::string& encoding, const MediaColumns& columns,
                           const std::function<void(const MediaRow&)>& sink) {
  if (!is_arrow_table(table)) {
    const auto is_field = [&](const std::string& name) {
      return is_file_column(name) ||
             std::ranges::count(columns.files, name) + std::ranges::count(columns.others, name) > 0;
    };
    read_file_rows(
        table, is_media_table(table) ? FileFormat::kCsv : FileFormat::kJsonLines,
        {.encoding = encoding, .csv = {.is_field = is_field}},
        [&](RawRow raw) { sink(parsed(table, std::move(raw), columns)); }, [](const std::string&) {}, [](double) {});
    return Json::object();
  }
  ClassNames names = Json::object();
  std::int64_t number = 0;
  read_arrow(table, [&](ArrowRow stored) {
    if (++number == 1) names = class_names_in(stored.features);
    MediaRow row = parsed(table, {RawRow::Kind::kJson, std::move(stored.json), number}, columns);
    if (row.error.empty()) row.bytes = held_file(stored, row.fields, columns);
    name_classes(row.fields, names);
    sink(row);
  });
  if (names.size() == 1) names["label"] = Json(names.front());
  return names;
}

std::string file_named_in(const Json& fields, const std::vector<std::string>& columns) {
  for (const std::string& column : columns) {
    if (!fields.contains(column)) continue;
    const Json& value = fields[column];
    const Json& name = value.contains("path") ? value["path"] : value;
    if (name.is_string()) return name;
  }
  for (const auto& [column, value] : fields.items()) {
    if (is_file_column(column) && value.is_string()) return value;
  }
  return "";
}

}  // namespace trainyard
