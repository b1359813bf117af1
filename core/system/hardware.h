#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Detects the machine's memory and GPUs, without LibTorch.

namespace trainyard {

/// Estimated from a GPU's specifications, not measured. In FLOP/s or bytes/s.
struct GpuSpeeds {
  double matmul_16_bit = 0;
  double matmul_fp32 = 0;
  double memory = 0;
  double pcie = 0;    ///< One way, to or from the host.
  double nvlink = 0;  ///< A collective's bandwidth. 0 without NVLink.
};

struct Gpu {
  std::int64_t bytes = 0;
  int capability = 0;  ///< 86 for 8.6.
  std::string name;
  std::int64_t busy_bytes = 0;  ///< Memory in use by running programs.
  GpuSpeeds speeds;
  std::string uuid;
  std::int64_t multiprocessors = 0;
  std::vector<std::int64_t> nvlink_peers;  ///< The numbers of the GPUs that its NVLinks reach.
};

/// The per-process memory limit that `ulimit` implies.
struct ProcessLimit {
  std::int64_t bytes = 0;  ///< Converted to resident size.
  std::string cause;       ///< "`ulimit -v` is 4 GB, of which libraries and threads take 2.5 GB"
};

struct Hardware {
  std::int64_t host_bytes = 0;
  bool cpu_has_bf16 = false;  ///< Whether the CPU multiplies bf16 in hardware.
  std::vector<Gpu> gpus;      ///< Numbered as CUDA numbers them, so CUDA_VISIBLE_DEVICES applies.
  std::string no_gpu_reason;  ///< A sentence that explains why `gpus` is empty.
  int driver_cuda = 0;        ///< The newest CUDA that the driver supports: 12040 for 12.4, or 0 without a driver.
  std::optional<ProcessLimit> process_limit;

  /// Queries the NVIDIA driver, if installed, without allocating GPU memory.
  static Hardware detect();

  /// Returns a copy in which all GPU memory is free.
  [[nodiscard]] Hardware when_idle() const;
  /// "GPU 1 (Tesla T4)"
  [[nodiscard]] std::string describe_gpu(std::int64_t number) const;
  /// "The NVIDIA driver is for CUDA 12.4"
  [[nodiscard]] std::string describe_driver() const;
};

}  // namespace trainyard
