#include "data/io/arrow_rows.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "libraries/arrow.h"

namespace trainyard {

void read_arrow(const fs::path& path, const ArrowRowSink& sink) {
  void* entry = nullptr;
  try {
    entry = load_arrow();
  } catch (const std::runtime_error& error) {
    throw FileError(path, fmt::format("Parquet and Arrow files need Arrow's library, which cannot be loaded ({}). "
                                      "Without it, convert the file to JSON Lines.",
                                      error.what()));
  }
  std::string failure;
  reinterpret_cast<decltype(&trainyard_read_arrow)>(entry)(path.string(), sink, failure);
  if (failure.empty()) return;
  failure = failure.substr(0, failure.find('\n'));
  throw FileError(
      path, fmt::format("This cannot be read as Parquet or Arrow: {}{}", failure, failure.ends_with('.') ? "" : "."));
}

void read_arrow_rows(const fs::path& path, const RowSink& sink, const std::function<void(double)>& progress) {
  std::int64_t number = 0;
  read_arrow(path, [&](ArrowRow row) {
    if (row.json.size() > kMaxRowBytes) {
      throw FileError(path, number + 1, fmt::format("The row is longer than {}.", describe_bytes(kMaxRowBytes)));
    }
    progress(row.fraction);
    sink({RawRow::Kind::kJson, std::move(row.json), ++number});
  });
}

}  // namespace trainyard
