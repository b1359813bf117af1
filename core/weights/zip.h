#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/files.h"

namespace trainyard {

/// A byte range in a file.
struct FileRange {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// Returns the position of each file in an uncompressed zip or zip64 archive, so that it can be read in place. `file`
/// must be newly opened. Throws FileError.
std::map<std::string, FileRange> list_zip(const File& file);

}  // namespace trainyard
