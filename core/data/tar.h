#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "audio/decode.h"
#include "base/progress.h"

namespace trainyard {

/// A tar file whose members can be read at any place.
struct Tar {
  ByteSource bytes;
  std::string fault;  ///< Why unpacking ended early, if it did.

  /// A compressed one is unpacked into the data cache, unless it is there. Throws InputError.
  static Tar open(const std::filesystem::path& path, const ProgressSink& progress);
};

struct TarMember {
  std::string name;
  std::int64_t offset = 0;
  std::int64_t size = 0;
};

struct TarListing {
  std::vector<TarMember> members;   ///< The files that are whole, in their order. A hard link has its target's bytes.
  std::vector<std::string> faults;  ///< A sentence for each damaged stretch.
};

TarListing list_members(const Tar& tar);

}  // namespace trainyard
