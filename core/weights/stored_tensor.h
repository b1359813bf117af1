#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// The name, dtype and shape of a tensor in a weights file.
struct StoredTensor {
  std::string name;
  std::string dtype;  ///< The safetensors name: F32, BF16, F16, I64...
  std::vector<std::int64_t> shape;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t bytes() const;
  /// Like bytes(), for untrusted input: returns nullopt if the dtype is unknown or the size overflows.
  [[nodiscard]] std::optional<std::int64_t> checked_bytes() const;
};

/// Returns the element size, or nullopt for a dtype that safetensors does not define.
std::optional<std::int64_t> dtype_bytes(const std::string& dtype);

/// A tensor and the position of its data in a file. All of its elements have been checked to lie inside the file.
struct TensorLocation {
  StoredTensor tensor;
  std::int64_t offset = 0;            ///< Byte offset of the first element.
  std::vector<std::int64_t> strides;  ///< In elements. Empty if the tensor is contiguous.
};

}  // namespace trainyard
