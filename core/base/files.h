#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace trainyard {

namespace fs = std::filesystem;

/// An open file on which every system call is checked. Opening for reading throws FileError, as does reading past the
/// end. Other failures throw std::system_error with the path.
class File {
 public:
  static File open(const fs::path& path);
  static File create(const fs::path& path);
  static File append(const fs::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::int64_t size() const;

  /// Fills `bytes` from `offset`. Safe to call from several threads.
  void read_at(std::int64_t offset, std::span<std::byte> bytes) const;
  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void sync();
  /// Reports errors that the destructor would have to swallow.
  void close();

 private:
  File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  fs::path path_;
  int descriptor_ = -1;
};

/// Reads the whole file. Throws FileError.
std::string read_file(const fs::path& path);

enum class Durability : std::uint8_t { kCached, kSynced };

/// Replaces the file atomically: readers see either the old or the new content. With kSynced the new content also
/// survives a power cut.
void replace_file(const fs::path& path, std::string_view content, Durability durability = Durability::kSynced);

/// Calls fsync on the folder, so that its entries, such as a rename into it, survive a power cut.
void sync_folder(const fs::path& folder);

}  // namespace trainyard
