#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "audio/decode.h"
#include "base/progress.h"

namespace trainyard {

/// A tar file with random access to its members.
struct Tar {
  ByteSource bytes;
  std::string error;  ///< Empty unless decompression stopped early.

  /// A compressed tar is first decompressed into the data cache. Throws InputError.
  static Tar open(const std::filesystem::path& path, const ProgressSink& progress);
};

struct TarMember {
  std::string name;
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

struct TarListing {
  std::vector<TarMember> members;   ///< The complete files, in order. A hard link points at its target's bytes.
  std::vector<std::string> errors;  ///< One message per damaged region.
};

TarListing list_members(const Tar& tar);

}  // namespace trainyard
