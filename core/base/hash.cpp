#include "base/hash.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/files.h"

namespace trainyard {

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) { XXH3_64bits_reset(state_.get()); }

void Hasher::add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

void Hasher::add_file(const fs::path& path) {
  constexpr std::int64_t kBlockBytes = 1 << 20;
  const File file = File::open(path);
  const std::int64_t size = file.size();
  std::vector<std::byte> block(kBlockBytes);
  for (std::int64_t offset = 0; offset < size; offset += kBlockBytes) {
    const auto part = std::span(block).first(std::min(kBlockBytes, size - offset));
    file.read_at(offset, part);
    add(part);
  }
}

std::string Hasher::digest() const { return fmt::format("{:016x}", XXH3_64bits_digest(state_.get())); }

std::string hash_text(std::string_view text) {
  Hasher hasher;
  hasher.add(text);
  return hasher.digest();
}

std::string hash_file(const fs::path& path) {
  Hasher hasher;
  hasher.add_file(path);
  return hasher.digest();
}

}  // namespace trainyard
