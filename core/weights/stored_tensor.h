#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

struct StoredTensor {
  std::string name;
  std::string dtype;  ///< As safetensors spells it: F32, BF16, F16, I64...
  std::vector<std::int64_t> shape;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t bytes() const;
  /// For a tensor that a file describes: empty if the type is unknown or the size overflows.
  [[nodiscard]] std::optional<std::int64_t> checked_bytes() const;
};

/// Empty for a type that safetensors lacks.
std::optional<std::int64_t> dtype_bytes(const std::string& dtype);

/// A tensor, and where its elements lie in its file. Whoever lists it has checked that they all do.
struct PlacedTensor {
  StoredTensor tensor;
  std::int64_t offset = 0;            ///< In bytes, of the first element.
  std::vector<std::int64_t> strides;  ///< In elements. Empty where they follow each other in row-major order.
};

}  // namespace trainyard
