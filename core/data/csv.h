#pragma once

#include <functional>
#include <optional>
#include <string>

#include "data/rows.h"

namespace trainyard {

struct CsvOptions {
  std::optional<char> delimiter;  ///< Empty: the one with which the header can be read.
  /// Whether rows are read from a column of this name. The header is found by it.
  std::function<bool(const std::string&)> is_field;
};

/// The data.delimiter setting. Throws SettingError.
std::optional<char> parse_delimiter(const std::string& setting);

/// Rows of cells under a header, which titles may precede. An empty cell is null.
void read_csv_rows(TextWindow& window, const CsvOptions& options, const RowSink& sink, const NoticeSink& notice);

}  // namespace trainyard
