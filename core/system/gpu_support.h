#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "system/hardware.h"

// Whether this build can use the machine's driver and GPUs, and what to tell the user if not.

namespace trainyard {

/// Both members are complete sentences.
struct Incompatibility {
  std::string cause;
  std::string remedy;
};

/// Returns a problem that rules out every GPU: a build without CUDA, or a driver that is too old.
std::optional<Incompatibility> driver_incompatibility(const Hardware& hardware);
/// Returns a problem that rules out this GPU.
std::optional<Incompatibility> gpu_incompatibility(const Hardware& hardware, std::int64_t number);

/// The advice for NCCL communication that hangs or corrupts data.
constexpr const char* kGpuLinkRemedy =
    "Try again with NCCL_P2P_DISABLE=1. If that helps, peer-to-peer access between the GPUs is broken: keep the "
    "variable, or turn off the IOMMU and PCIe ACS. Across machines, name the network interface in NCCL_SOCKET_IFNAME. "
    "Set NCCL_DEBUG=WARN for NCCL's own diagnostics.";

}  // namespace trainyard
