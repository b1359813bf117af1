#include "data/arrow_rows.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "base/wording.h"
#include "data/arrow/module.h"

namespace trainyard {

void read_arrow_rows(const fs::path& path, const RowSink& sink, const std::function<void(double)>& progress) {
  void* module = ::dlopen(sibling_program("trainyard-arrow.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : ::dlsym(module, "trainyard_read_arrow");
  if (entry == nullptr) {
    throw FileError(path, fmt::format("Parquet and Arrow files need Arrow's library, which cannot be loaded ({}). "
                                      "Install the pyarrow of packaging/requirements.txt into .deps/venv and build "
                                      "again, or convert the file to JSON Lines.",
                                      ::dlerror()));
  }
  std::int64_t number = 0;
  const ArrowRowSink take = [&](std::string row, double fraction) {
    if (row.size() > kLongestRowBytes) {
      throw FileError(path, number + 1, fmt::format("The row is longer than {}.", describe_bytes(kLongestRowBytes)));
    }
    progress(fraction);
    sink({RawRow::Kind::kJson, std::move(row), ++number});
  };
  std::string failure;
  reinterpret_cast<decltype(&trainyard_read_arrow)>(entry)(path.string(), take, failure);
  if (failure.empty()) return;
  failure = failure.substr(0, failure.find('\n'));
  throw FileError(
      path, fmt::format("This cannot be read as Parquet or Arrow: {}{}", failure, failure.ends_with('.') ? "" : "."));
}

}  // namespace trainyard
