#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "data/io/byte_stream.h"

namespace trainyard {

constexpr std::string_view kBlank = " \t\n";
constexpr std::size_t kMaxRowBytes = 64'000'000;

/// A sliding window over a text stream: what has been read and not yet dropped. Offsets are relative to its start.
/// Reading further may invalidate text(), and throws FileError if a row exceeds the maximum size.
class TextWindow {
 public:
  static constexpr int kEnd = -1;

  TextWindow(std::filesystem::path path, Blocks blocks) : path_(std::move(path)), blocks_(std::move(blocks)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string_view text() const { return std::string_view(buffer_).substr(begin_); }
  /// The line number of the window's start, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }

  /// Reads until text() has `size` bytes. Returns false if the stream ends first.
  bool reach(std::size_t size) { return buffer_.size() - begin_ >= size || read_to(size); }
  /// Returns the byte at `offset`, or kEnd.
  int at(std::size_t offset) { return reach(offset + 1) ? static_cast<unsigned char>(buffer_[begin_ + offset]) : kEnd; }
  /// Returns the offset of `letter`, or of the end of the stream.
  std::size_t find(char letter, std::size_t from = 0);
  /// Returns the offset of the first byte not in `letters`, or of the end of the stream.
  std::size_t skip(std::string_view letters, std::size_t from = 0);

  void drop(std::size_t size);
  /// Advances to the next non-blank line. Returns false if there is none.
  bool drop_blank_lines();

 private:
  bool read_to(std::size_t size);

  std::filesystem::path path_;
  Blocks blocks_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::int64_t line_ = 1;
};

}  // namespace trainyard
