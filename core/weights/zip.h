#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/files.h"

namespace trainyard {

/// Some bytes of a file.
struct FileRange {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// Where each member of an uncompressed zip or zip64 archive lies, so that it can be read in place. Throws FileError.
std::map<std::string, FileRange> list_zip(const File& file);

}  // namespace trainyard
