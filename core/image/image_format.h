#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// Grey bytes, row by row from the top, one image after another.
using Pixels = std::vector<std::uint8_t>;

/// How one model takes images, square and grey, and what it calls them.
struct ImageFormat {
  /// A pixel enters as (byte / 255 - kMean) / kStd, which spans [-1, 1].
  static constexpr double kMean = 0.5;
  static constexpr double kStd = 0.5;

  std::int64_t side = 0;
  std::vector<std::string> classes;  ///< By output. None until a preset has met its training data.

  [[nodiscard]] std::int64_t image_bytes() const { return side * side; }
};

}  // namespace trainyard
