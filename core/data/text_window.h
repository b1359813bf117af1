#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "data/byte_stream.h"

namespace trainyard {

constexpr std::string_view kBlank = " \t\n";
constexpr std::size_t kLongestRowBytes = 64'000'000;

/// The part of a stream of text that a reader has reached and not yet dropped. Offsets count from its start. Whatever
/// reads further may move text(), and throws FileError rather than hold more than the longest row.
class TextWindow {
 public:
  static constexpr int kEnd = -1;

  TextWindow(std::filesystem::path path, Blocks blocks) : path_(std::move(path)), blocks_(std::move(blocks)) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string_view text() const { return std::string_view(buffer_).substr(begin_); }
  /// Of the start, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }

  /// Reads on until text() has `size` bytes. False if the stream ends first.
  bool reach(std::size_t size) { return buffer_.size() - begin_ >= size || read_to(size); }
  /// The byte, or kEnd.
  int at(std::size_t offset) { return reach(offset + 1) ? static_cast<unsigned char>(buffer_[begin_ + offset]) : kEnd; }
  /// The offset of the letter, or of the stream's end.
  std::size_t find(char letter, std::size_t from = 0);
  /// The offset of the first byte that is none of `letters`, or of the stream's end.
  std::size_t skip(std::string_view letters, std::size_t from = 0);

  void drop(std::size_t size);
  /// Stops at the start of a line that is not blank. False if there is none.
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
