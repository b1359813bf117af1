#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// Grayscale bytes in row-major order, one image after another.
using Pixels = std::vector<std::uint8_t>;

/// An image model's input (square, grayscale) and its class names.
struct ImageFormat {
  /// Pixels are normalized as (byte / 255 - kMean) / kStd, to [-1, 1].
  static constexpr double kMean = 0.5;
  static constexpr double kStd = 0.5;

  std::int64_t side = 0;
  std::vector<std::string> classes;  ///< In output order. Empty for a preset until its data is loaded.

  [[nodiscard]] std::int64_t image_bytes() const { return side * side; }
};

}  // namespace trainyard
