#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// Assumed from a GPU's specifications, and never measured. In FLOP or bytes a second.
struct GpuSpeeds {
  double matmul_16_bit = 0;
  double matmul_fp32 = 0;
  double memory = 0;
  double pcie = 0;    ///< One way, to or from the host.
  double nvlink = 0;  ///< Of a collective. 0 with no NVLink.
};

struct Gpu {
  std::int64_t bytes = 0;
  int capability = 0;  ///< 86 for 8.6.
  std::string name;
  std::int64_t busy_bytes = 0;  ///< What running programs hold.
  GpuSpeeds speeds;
  std::string uuid;
  std::int64_t multiprocessors = 0;
  std::vector<std::int64_t> nvlink_peers;  ///< The numbers of the GPUs that its NVLinks reach.
};

/// What `ulimit` leaves each process, however many there are.
struct ProcessLimit {
  std::int64_t bytes = 0;  ///< As resident size.
  std::string cause;       ///< "`ulimit -v` is 4 GB, of which libraries and threads take 2.5 GB"
};

struct Hardware {
  std::int64_t host_bytes = 0;
  std::vector<Gpu> gpus;    ///< Numbered as CUDA numbers them, so CUDA_VISIBLE_DEVICES applies.
  std::string why_no_gpus;  ///< A sentence, where there are none.
  int driver_cuda = 0;      ///< The latest CUDA that the driver runs: 12040 for 12.4, and 0 with no driver.
  std::optional<ProcessLimit> process_limit;

  /// Asks the NVIDIA driver, if there is one, without taking memory on any GPU.
  static Hardware detect();

  /// As it will be when no program holds any of its GPUs' memory.
  [[nodiscard]] Hardware when_idle() const;
  /// "GPU 1 (Tesla T4)"
  [[nodiscard]] std::string describe_gpu(std::int64_t number) const;
  /// "The NVIDIA driver is for CUDA 12.4"
  [[nodiscard]] std::string describe_driver() const;
};

/// Why this build cannot compute on a GPU, and what to do. Each is whole sentences.
struct Obstacle {
  std::string cause;
  std::string remedy;
};

/// One that holds for all the GPUs.
std::optional<Obstacle> driver_obstacle(const Hardware& hardware);
std::optional<Obstacle> gpu_obstacle(const Hardware& hardware, std::int64_t number);

constexpr const char* kGpuLinkRemedy =
    "Try again with NCCL_P2P_DISABLE=1. If that helps, the GPUs cannot write to each other: keep the variable, or turn "
    "off the IOMMU and PCIe ACS. Across machines, name the network interface in NCCL_SOCKET_IFNAME. NCCL_DEBUG=WARN "
    "makes NCCL say more.";

}  // namespace trainyard
