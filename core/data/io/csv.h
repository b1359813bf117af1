#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/io/rows.h"

// Reads CSV and TSV files, detecting the delimiter and the header row.

namespace trainyard {

struct CsvOptions {
  std::optional<char> delimiter;  ///< Empty: detect it from the header.
  /// Whether a column name is a recognized field. Used to find the header row.
  std::function<bool(const std::string&)> is_field;
  /// Keeps every cell, for a caller that writes the rows out again. An empty cell is then "", and a column with no
  /// name, or with that of an earlier column, is named after its position.
  bool keeps_every_cell = false;
};

/// Parses the data.delimiter setting. Throws SettingError.
std::optional<char> parse_delimiter(const std::string& setting);

/// Reads the rows below the header, skipping any title lines above it. An empty cell is null.
void read_csv_rows(TextWindow& window, const CsvOptions& options, const RowSink& sink, const NoticeSink& notice);

}  // namespace trainyard
