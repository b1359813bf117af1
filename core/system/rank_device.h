#pragma once

#include <cstdint>

#include "system/backend.h"

namespace trainyard {

/// The speeds used to estimate step times, in FLOP/s or bytes/s. The CPU has none, and gets no estimate.
struct DeviceSpeeds {
  double matmul = 1;  ///< In the recipe's precision.
  double memory = 1;
  double host = 1;  ///< Host-device copies, in each direction.
  double link = 1;  ///< To other ranks.
};

/// The resources that every rank can rely on. With different GPUs, each figure is the minimum.
struct RankDevice {
  Backend backend = Backend::cpu();
  std::int64_t bytes = 0;           ///< On a GPU for tensors, and on the CPU for the whole process.
  std::int64_t reserved_bytes = 0;  ///< Reserved for the CUDA context, NCCL's buffers and fragmentation.
  std::int64_t host_bytes = 0;      ///< This rank's share of host memory.
  std::int64_t multiprocessors = 0;
  DeviceSpeeds speeds;

  /// The memory that `auto` settings aim to fill. The rest is a safety margin for unusually large steps and, on the
  /// CPU, for other programs.
  [[nodiscard]] std::int64_t target_bytes() const { return backend.is_gpu ? bytes / 20 * 19 : bytes / 5 * 4; }
};

}  // namespace trainyard
