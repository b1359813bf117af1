#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"

// Bounds-checked reading of untrusted binary files.

namespace trainyard {

static_assert(std::endian::native == std::endian::little, "Weight files are little-endian.");

[[noreturn]] inline void throw_truncated(const fs::path& file) {
  throw FileError(file, "The file is truncated or damaged. Download or copy it again.");
}

/// Reads `count` bytes at `offset`. Both may come from the file itself, so they are checked before allocating.
inline std::string read_part(const File& file, std::int64_t offset, std::int64_t count) {
  if (offset < 0 || count < 0 || count > file.size() - offset) throw_truncated(file.path());
  std::string bytes(count, '\0');
  file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

/// Reads `bytes` sequentially, and throws FileError for `file` on reading past the end. Both must outlive the cursor.
class ByteCursor {
 public:
  ByteCursor(const fs::path& file, std::string_view bytes) : file_(&file), rest_(bytes) {}

  [[nodiscard]] const fs::path& file() const { return *file_; }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw_truncated(*file_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// Reads a little-endian integer.
  template <typename Integer>
  Integer number() {
    Integer value = 0;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  /// Reads a line, and returns it without the newline.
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
