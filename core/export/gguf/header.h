#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trainyard::gguf {

/// Builds the header of a GGUF version 3 file: everything before the tensor data.
class Header {
 public:
  void set_size(std::string_view key, std::int64_t value);
  void set_number(std::string_view key, double value);
  void set_flag(std::string_view key, bool value);
  void set_flags(std::string_view key, const std::vector<bool>& values);
  void set_text(std::string_view key, std::string_view value);
  void set_list(std::string_view key, std::span<const std::string> values);
  void set_list(std::string_view key, std::span<const float> values);
  void set_list(std::string_view key, std::span<const std::int32_t> values);

  /// `shape` has the slowest dimension first, as in PyTorch. Returns the tensor's offset from the end of the header.
  /// Tensor data must follow in the order of these calls, each tensor padded.
  std::int64_t add_tensor(std::string_view name, std::span<const std::int64_t> shape, std::uint32_t type,
                          std::int64_t bytes);

  /// Returns the header, padded to the alignment.
  [[nodiscard]] std::string bytes() const;

 private:
  void begin_field(std::string_view key, std::uint32_t type);

  std::string fields_;
  std::string tensors_;
  std::uint64_t field_count_ = 0;
  std::uint64_t tensor_count_ = 0;
  std::int64_t data_bytes_ = 0;
};

/// Returns the zeros that pad `bytes` to the alignment.
std::string padding_after(std::int64_t bytes);

}  // namespace trainyard::gguf
