#pragma once

#include <cstdint>

#include "checkpoint/pieces.h"

namespace trainyard {

/// A host copy of a rank's pieces, so that a checkpoint can be written in the background while training continues.
class Snapshot {
 public:
  /// Allocates the buffer, and returns false if the host is out of memory. Call it before take().
  [[nodiscard]] bool reserve(const Pieces& pieces, at::Device device);
  /// Overwrites the previous snapshot, and points `pieces` at the copy.
  void take(Pieces& pieces, at::Device device);

  [[nodiscard]] std::int64_t bytes() const { return buffer_.defined() ? buffer_.numel() * buffer_.element_size() : 0; }

 private:
  Tensor buffer_;  ///< Reused between saves: pinning and page faults cost more than the copy.
};

}  // namespace trainyard
