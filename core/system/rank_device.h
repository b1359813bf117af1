#pragma once

#include <cstdint>

#include "base/backend.h"

namespace trainyard {

/// What step times are estimated with, in FLOP or bytes a second. The CPU has none, and gets no estimate.
struct DeviceSpeeds {
  double matmul = 1;  ///< In the recipe's precision.
  double memory = 1;
  double host = 1;  ///< Of copies, each way.
  double link = 1;  ///< To other ranks.
};

/// The device that every rank can count on: of unlike GPUs, the least of each figure.
struct RankDevice {
  Backend backend = Backend::cpu();
  std::int64_t bytes = 0;           ///< On a GPU for tensors, and on the CPU for the whole process.
  std::int64_t reserved_bytes = 0;  ///< Free too, but left to CUDA's context, NCCL's buffers and the allocator's waste.
  std::int64_t host_bytes = 0;      ///< Its share of the host's memory.
  std::int64_t multiprocessors = 0;
  DeviceSpeeds speeds;

  /// What automatic choices fill. The rest is for steps that are heavier than planned, and on the CPU for other
  /// programs.
  [[nodiscard]] std::int64_t comfortable_bytes() const { return backend.is_gpu ? bytes / 20 * 19 : bytes / 5 * 4; }
};

}  // namespace trainyard
