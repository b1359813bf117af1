#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "audio/decode.h"
#include "data/cache/cache_entry.h"

namespace trainyard {

/// Returns one file of a cache entry as a ByteSource, which keeps the entry open.
inline ByteSource cached_bytes(const std::shared_ptr<const CacheEntry>& entry, const std::string& name) {
  const std::span<const std::byte> all = entry->array<std::byte>(name);
  return {std::ssize(all), [entry, all](std::int64_t offset, std::span<std::byte> to) {
            if (to.empty()) return;
            std::ranges::copy(all.subspan(offset, to.size()), to.begin());
            drop_resident_pages(all);
          }};
}

}  // namespace trainyard
