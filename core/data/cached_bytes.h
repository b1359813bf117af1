#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <string>

#include "audio/decode.h"
#include "data/cache_entry.h"

namespace trainyard {

/// Of a whole file of a CacheEntry, which can still be read. Or else all of it that was ever read would count as this
/// process's memory.
inline void drop_resident_pages(std::span<const std::byte> file) {
  ::madvise(const_cast<std::byte*>(file.data()), file.size(), MADV_DONTNEED);  // NOLINT(*-const-cast)
}

/// One of the entry's files. It keeps the entry open.
inline ByteSource cached_bytes(const std::shared_ptr<const CacheEntry>& entry, const std::string& name) {
  const std::span<const std::byte> all = entry->array<std::byte>(name);
  return {std::ssize(all), [entry, all](std::int64_t offset, std::span<std::byte> to) {
            if (to.empty()) return;
            std::ranges::copy(all.subspan(offset, to.size()), to.begin());
            drop_resident_pages(all);
          }};
}

}  // namespace trainyard
