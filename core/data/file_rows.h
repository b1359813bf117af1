#pragma once

#include "data/csv.h"

namespace trainyard {

struct RowReading {
  std::string encoding;
  CsvOptions csv;
  std::function<void(TextWindow&, const RowSink&)> read_plain_text = read_lines;
  bool is_row_by_row = true;  ///< False where a text file is one document, which may well begin with a table.
};

/// A file's rows in their order, whatever its format, compression and encoding. Throws FileError.
void read_file_rows(const DataFile& file, const RowReading& reading, const RowSink& sink, const NoticeSink& notice,
                    const std::function<void(double)>& progress);

}  // namespace trainyard
