#pragma once

#include <cstdint>
#include <numeric>
#include <vector>
#include "device/device.h"

namespace trainyard {

/// The boundaries of the samples in a packed sequence.
struct SampleBounds {
  std::vector<std::int64_t> lengths;
  Tensor offsets;  ///< cu_seqlens: int32, on the device.

  static SampleBounds of(std::vector<std::int64_t> lengths, at::Device device);
  [[nodiscard]] std::int64_t total() const { return std::reduce(lengths.begin(), lengths.end()); }
};

}  // namespace trainyard
