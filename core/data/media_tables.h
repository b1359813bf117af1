#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// Tables whose rows name or hold an audio or image file, as the datasets library reads and writes them.

namespace trainyard {

/// The columns that a task reads, each kind in order of preference.
struct MediaColumns {
  std::vector<std::string> files;
  std::vector<std::string> others;
};

struct MediaRow {
  std::int64_t line = 0;  ///< In Parquet and Arrow files, the row's number.
  std::string fault;      ///< Why it cannot be read, if it cannot.
  /// A ClassLabel's number is replaced by its name, or by null if it has none. The only such column is also "label".
  Json fields = Json::object();
  std::string name;                       ///< Of its file, as it is written. May be empty if there are bytes.
  std::optional<std::string_view> bytes;  ///< Of its file, if the table holds it. They last until the sink returns.
};

/// The names of each ClassLabel column's classes, by the column.
using ClassNames = Json;

/// Parquet or Arrow, by its name.
bool is_arrow_table(const std::filesystem::path& path);
/// That, CSV or TSV.
bool is_media_table(const std::filesystem::path& path);
/// The metadata.csv, .jsonl or .parquet of an audiofolder or imagefolder.
bool is_metadata(const std::filesystem::path& path);

/// Throws FileError if a folder has two, which would give each file twice.
std::vector<std::filesystem::path> metadata_among(const std::vector<std::filesystem::path>& files);

/// Of a table, or of JSON Lines. Throws FileError.
ClassNames read_media_rows(const std::filesystem::path& table, const std::string& encoding, const MediaColumns& columns,
                           const std::function<void(const MediaRow&)>& sink);

/// The file that `fields` name: in the first of `columns`, or else in file_name or a column that ends so. Empty if
/// none.
std::string file_named_in(const Json& fields, const std::vector<std::string>& columns);

}  // namespace trainyard
