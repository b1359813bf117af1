#pragma once

#include <cstdint>

namespace trainyard {

/// One rank's memory at its peak, by part.
struct MemoryEstimate {
  std::int64_t weights = 0;
  std::int64_t gradients = 0;
  std::int64_t optimizer = 0;
  std::int64_t activations = 0;
  std::int64_t buffers = 0;

  [[nodiscard]] std::int64_t total() const { return weights + gradients + optimizer + activations + buffers; }
};

struct Plan {
  std::int64_t steps = 0;
  std::int64_t parameters = 0;
  std::int64_t trainable_parameters = 0;
  std::int64_t checkpoint_bytes = 0;
  MemoryEstimate memory;
};

}  // namespace trainyard
