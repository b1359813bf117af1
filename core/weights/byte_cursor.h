#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"

namespace trainyard {

static_assert(std::endian::native == std::endian::little, "Weight files are little-endian.");

[[noreturn]] inline void refuse_as_cut_short(const fs::path& file) {
  throw FileError(file, "The file is cut short or damaged. Download or copy it again.");
}

/// `count` bytes from `offset`. Both may come from the file itself: nothing is allocated unless it holds them.
inline std::string read_part(const File& file, std::int64_t offset, std::int64_t count) {
  if (offset < 0 || count < 0 || count > file.size() - offset) refuse_as_cut_short(file.path());
  std::string bytes(count, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// Walks over bytes of `file`, and throws FileError rather than pass their end. Both must outlive it.
class ByteCursor {
 public:
  ByteCursor(const fs::path& file, std::string_view bytes) : file_(&file), rest_(bytes) {}

  [[nodiscard]] const fs::path& file() const { return *file_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse_as_cut_short(*file_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// Little-endian.
  template <typename Integer>
  Integer number() {
    Integer value = 0;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  /// Without its newline.
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

 private:
  const fs::path* file_;
  std::string_view rest_;
};

}  // namespace trainyard
