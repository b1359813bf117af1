#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// Reads tables whose rows reference or embed an audio or image file, as the datasets library writes them.

namespace trainyard {

/// The column names that a modality reads, each list in order of preference.
struct MediaColumns {
  std::vector<std::string> files;
  std::vector<std::string> others;
};

struct MediaRow {
  std::int64_t line = 0;  ///< In Parquet and Arrow files, the row's number.
  std::string error;      ///< Empty unless the row is unreadable.
  /// ClassLabel ids are replaced by their names, or null if out of range. A sole ClassLabel column is also copied to
  /// "label".
  Json fields = Json::object();
  std::string name;                       ///< The file name as written. May be empty if the file is embedded.
  std::optional<std::string_view> bytes;  ///< The embedded file, valid until the sink returns.
};

/// Maps each ClassLabel column to its class names.
using ClassNames = Json;

/// Whether the extension is Parquet's or Arrow's.
bool is_arrow_table(const std::filesystem::path& path);
/// Whether the extension is that of Parquet, Arrow, CSV or TSV.
bool is_media_table(const std::filesystem::path& path);
/// Whether it is the metadata.csv, .jsonl or .parquet of an audiofolder or imagefolder.
bool is_metadata(const std::filesystem::path& path);

/// Returns the metadata files. Throws FileError if a folder has two, which would list each file twice.
std::vector<std::filesystem::path> metadata_among(const std::vector<std::filesystem::path>& files);

/// Streams the rows of a table or a JSON Lines file. Throws FileError.
ClassNames read_media_rows(const std::filesystem::path& table, const std::string& encoding, const MediaColumns& columns,
                           const std::function<void(const MediaRow&)>& sink);

/// Returns the file name in the first of `columns` that has one, or else in a file_name or *_file_name column. Returns
/// "" if there is none.
std::string file_named_in(const Json& fields, const std::vector<std::string>& columns);

}  // namespace trainyard
