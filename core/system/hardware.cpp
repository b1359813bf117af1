#include "system/hardware.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/format.h"
#include "base/memory_limits.h"
#include "base/system.h"
#include "built_with.h"
#include "system/cpu_features.h"
#include "system/nvidia.h"

namespace trainyard {
namespace {

using nvidia::call;
using nvidia::driver;
using nvidia::nvml;

/// CUdevice_attribute's values.
enum class Attribute : int {
  kClockKilohertz = 13,
  kMultiprocessors = 16,
  kMemoryClockKilohertz = 36,
  kMemoryBusBits = 37,
  kMajor = 75,
  kMinor = 76
};

int attribute_of(int device, Attribute attribute) {
  int value = 0;
  call(driver(), "cuDeviceGetAttribute", &value, static_cast<int>(attribute), device);
  return value;
}

std::string uuid_of(int device) {
  std::array<std::uint8_t, 16> bytes{};
  call(driver(), "cuDeviceGetUuid_v2", bytes.data(), device);
  const auto hex = [&](std::size_t first, std::size_t count) {
    return fmt::format("{:02x}", fmt::join(std::span(bytes).subspan(first, count), ""));
  };
  return fmt::format("GPU-{}-{}-{}-{}-{}", hex(0, 4), hex(4, 2), hex(6, 2), hex(8, 2), hex(10, 6));
}

/// Returns one multiprocessor's tensor-core FLOPs per cycle with fp32 accumulation, times the fraction of that peak
/// which large matmuls sustain.
double sustained_tensor_flop(const Gpu& gpu) {
  if (gpu.name.find("GeForce") != std::string::npos) return 512 * 0.9;
  const int major = gpu.capability / 10;
  if (major == 9 || major == 10) return (major == 9 ? 4096 : 8192) * 0.62;
  return (gpu.capability == 80 ? 2048 : 1024) * 0.65;
}

void add_link_speeds(GpuSpeeds& speeds, void* handle) {
  constexpr int kMaxNvlinks = 18;
  unsigned generation = 3;
  unsigned lanes = 16;
  if (handle != nullptr) {
    // The current generation drops while a GPU is idle.
    call(nvml(), "nvmlDeviceGetMaxPcieLinkGeneration", handle, &generation);
    call(nvml(), "nvmlDeviceGetCurrPcieLinkWidth", handle, &lanes);
    for (int link = 0; link < kMaxNvlinks; ++link) {
      if (int is_active = 0; call(nvml(), "nvmlDeviceGetNvLinkState", handle, link, &is_active) && is_active != 0) {
        speeds.nvlink += 17e9;
      }
    }
  }
  // A lane of PCIe 3 carries 1 GB/s, and a copy gets about 70% of that.
  speeds.pcie = 0.7e9 * std::max(lanes, 1U) * std::exp2(static_cast<double>(generation) - 3);
}

Gpu describe(int number) {
  int device = 0;
  std::size_t bytes = 0;
  std::array<char, 256> name{};
  call(driver(), "cuDeviceGet", &device, number);
  call(driver(), "cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  call(driver(), "cuDeviceTotalMem_v2", &bytes, device);
  const auto attribute_or_one = [&](Attribute attribute) {
    return std::max(1.0, 1.0 * attribute_of(device, attribute));
  };
  Gpu gpu{.bytes = static_cast<std::int64_t>(bytes),
          .capability = 10 * attribute_of(device, Attribute::kMajor) + attribute_of(device, Attribute::kMinor),
          .name = name.data(),
          .uuid = uuid_of(device),
          .multiprocessors = attribute_of(device, Attribute::kMultiprocessors)};

  const double cycles =
      attribute_or_one(Attribute::kMultiprocessors) * attribute_or_one(Attribute::kClockKilohertz) * 1e3;
  gpu.speeds = {.matmul_16_bit = cycles * sustained_tensor_flop(gpu),
                .matmul_fp32 = cycles * (gpu.capability > 80 ? 256 : 128) * 0.65,
                .memory = 2 * attribute_or_one(Attribute::kMemoryClockKilohertz) * 1e3 *
                          attribute_or_one(Attribute::kMemoryBusBits) / 8 * 0.85};
  void* handle = nvidia::nvml_handle(gpu.uuid);
  add_link_speeds(gpu.speeds, handle);
  if (nvidia::Memory memory; handle != nullptr && call(nvml(), "nvmlDeviceGetMemoryInfo", handle, &memory)) {
    gpu.busy_bytes = std::clamp<std::int64_t>(gpu.bytes - memory.free, 0, gpu.bytes);
  }
  return gpu;
}

/// An NVLink bridge connects only one pair of GPUs, however many links it has.
void find_nvlink_peers(std::vector<Gpu>& gpus) {
  constexpr int kOverNvlink = 2;
  for (Gpu& gpu : gpus) {
    for (std::int64_t other = 0; other < std::ssize(gpus) && gpu.speeds.nvlink > 0; ++other) {
      int status = 0;
      if (gpus[other].uuid != gpu.uuid && gpus[other].speeds.nvlink > 0 &&
          call(nvml(), "nvmlDeviceGetP2PStatus", nvidia::nvml_handle(gpu.uuid), nvidia::nvml_handle(gpus[other].uuid),
               kOverNvlink, &status) &&
          status == 0) {
        gpu.nvlink_peers.push_back(other);
      }
    }
  }
}

/// Both limits also count memory that a rank maps but never touches. The constants were measured on Debian 12.
std::optional<ProcessLimit> tightest_process_limit() {
  constexpr std::int64_t kMegabyte = 1'000'000;
  constexpr std::int64_t kLibraries = (built_with::kCudaMajor > 0 ? 2400 : 500) * kMegabyte;
  constexpr std::int64_t kLibraryData = 250 * kMegabyte;
  // There is one compute thread and one data thread per core, and malloc reserves an arena for each.
  constexpr std::int64_t kStack = 9 * kMegabyte;
  constexpr std::int64_t kArena = 68 * kMegabyte;
  const std::int64_t threads = 2 * std::int64_t{usable_cores()};
  std::optional<ProcessLimit> tightest;
  const auto consider = [&](const char* flag, std::optional<std::int64_t> limit, std::int64_t untouched) {
    if (!limit) return;
    const std::int64_t bytes = std::max<std::int64_t>(0, *limit - untouched);
    if (tightest && tightest->bytes <= bytes) return;
    tightest = {bytes, fmt::format("`ulimit {}` is {}, of which libraries and threads reserve {}", flag,
                                   describe_bytes(*limit), describe_bytes(untouched))};
  };
  consider("-v", address_space_limit(), kLibraries + threads * (kStack + kArena));
  consider("-d", data_limit(), kLibraryData + threads * kStack);
  return tightest;
}

}  // namespace

Hardware Hardware::detect() {
  Hardware hardware{.host_bytes = usable_memory_bytes(),
                    .cpu_has_bf16 = cpu_has_bf16_matmul(),
                    .process_limit = tightest_process_limit()};
  call(driver(), "cuDriverGetVersion", &hardware.driver_cuda);
  int count = 0;
  if (!call(driver(), "cuInit", 0U) || !call(driver(), "cuDeviceGetCount", &count) || count == 0) {
    hardware.no_gpu_reason = driver() == nullptr ? "No NVIDIA driver is installed." : "The NVIDIA driver finds no GPU.";
    return hardware;
  }
  for (int number = 0; number < count; ++number) hardware.gpus.push_back(describe(number));
  find_nvlink_peers(hardware.gpus);
  return hardware;
}

Hardware Hardware::when_idle() const {
  Hardware idle = *this;
  for (Gpu& gpu : idle.gpus) gpu.busy_bytes = 0;
  return idle;
}

std::string Hardware::describe_gpu(std::int64_t number) const {
  return fmt::format("GPU {} ({})", number, gpus.at(number).name);
}

std::string Hardware::describe_driver() const {
  return fmt::format("The NVIDIA driver is for CUDA {}.{}", driver_cuda / 1000, driver_cuda % 1000 / 10);
}

}  // namespace trainyard
