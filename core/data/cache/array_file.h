#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/files.h"

namespace trainyard {

/// Writes a flat array to a file, for CacheEntry::array to memory-map. Throws std::system_error.
template <typename Item>
class ArrayFile {
 public:
  explicit ArrayFile(const fs::path& path) : file_(File::create(path)) {}

  [[nodiscard]] std::int64_t size() const { return size_; }

  void add(const Item& item) { add_all({&item, 1}); }

  void add_all(std::span<const Item> items) {
    constexpr std::size_t kBufferBytes = 1 << 16;
    buffer_.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
    size_ += std::ssize(items);
    if (buffer_.size() < kBufferBytes) return;
    file_.write(buffer_);
    buffer_.clear();
  }

  void finish() {
    file_.write(buffer_);
    file_.close();
  }

 private:
  File file_;
  std::string buffer_;
  std::int64_t size_ = 0;
};

}  // namespace trainyard
