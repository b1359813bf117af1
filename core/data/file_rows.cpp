#include "data/file_rows.h"

#include "data/arrow_rows.h"

namespace trainyard {

void read_file_rows(const DataFile& file, const RowReading& reading, const RowSink& sink, const NoticeSink& notice,
                    const std::function<void(double)>& progress) {
  if (file.format == FileFormat::kArrow) {
    read_arrow_rows(file.path, sink, progress);
    return;
  }
  TextWindow window(file.path, decode_text(file.path, open_bytes(file.path, progress), reading.encoding));
  if (file.format == FileFormat::kCsv) {
    read_csv_rows(window, reading.csv, sink, notice);
  } else if (file.format == FileFormat::kText) {
    reading.read_plain_text(window, sink);
  } else {
    read_json_rows(window, file.format, sink);
  }
}

}  // namespace trainyard
