#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace trainyard {

/// An incremental 64-bit XXH3 checksum. It detects corruption and changes, but is not cryptographic.
class Hasher {
 public:
  Hasher();

  void add(std::span<const std::byte> bytes);
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  /// Throws FileError.
  void add_file(const std::filesystem::path& path);

  /// 16 hexadecimal digits.
  [[nodiscard]] std::string digest() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

std::string hash_text(std::string_view text);
std::string hash_file(const std::filesystem::path& path);

}  // namespace trainyard
