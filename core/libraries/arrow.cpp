#include "libraries/arrow.h"

#include <fmt/format.h>

#include "base/files.h"
#include "built_with.h"
#include "libraries/loading.h"
#include "libraries/search.h"

namespace trainyard {
namespace {

/// The library's versioned name: pyarrow 27.0.1 has libparquet.so.2700.
std::string parquet_library() {
  const std::string version = built_with::kPyarrow;
  return fmt::format("libparquet.so.{}{:02}", std::stoi(version), std::stoi(version.substr(version.find('.') + 1)));
}

}  // namespace

std::optional<fs::path> find_arrow() {
  return find_package("pyarrow", [](const fs::path& folder) {
    std::error_code unreadable;
    return fs::exists(folder / parquet_library(), unreadable);
  });
}

void* load_arrow() {
  const std::optional<fs::path> folder = find_arrow();
  if (!folder) {
    throw std::runtime_error(
        fmt::format("no pyarrow {} is installed; `trainyard setup --fetch` installs it", built_with::kPyarrow));
  }
  return load_entry({*folder / parquet_library()}, "trainyard-arrow.so", "trainyard_read_arrow");
}

}  // namespace trainyard
