#pragma once

#include <cstdint>

#include "checkpoint/pieces.h"

namespace trainyard {

/// A copy of a rank's pieces in the host's memory, from which they are written while training goes on.
class Snapshot {
 public:
  /// Whether the host has room for the values. Call it before take().
  [[nodiscard]] bool reserve(const Pieces& pieces, at::Device device);
  /// Copies the values over the last ones taken, and points `pieces` at the copies.
  void take(Pieces& pieces, at::Device device);

  [[nodiscard]] std::int64_t bytes() const { return buffer_.defined() ? buffer_.numel() * buffer_.element_size() : 0; }

 private:
  Tensor buffer_;  ///< Kept between saves: pinning it and faulting it in cost more than the copy.
};

}  // namespace trainyard
