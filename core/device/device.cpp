#include "device/device.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <malloc.h>

#include <algorithm>

#include "base/system.h"
#include "device/cuda.h"

namespace trainyard {

void prepare_host(int threads) {
  // By default every large tensor is mapped afresh and faults in page by page, which costs more than filling it.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  at::set_num_threads(threads);
}

at::Device open_device(std::optional<std::int64_t> card) {
  if (!card) return at::kCPU;
  const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(*card));
  cuda::open(device.index());
  return device;
}

bool multiplies_bf16(at::Device device) {
  if (device.is_cuda()) return true;
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_flash_attention(at::Device device) { return device.is_cuda() && cuda::major_version(device.index()) >= 8; }

Tensor to_device(std::span<const std::int64_t> values, at::Device device) {
  const Tensor host = at::empty({std::ssize(values)}, at::TensorOptions(at::kLong).pinned_memory(device.is_cuda()));
  std::ranges::copy(values, host.data_ptr<std::int64_t>());
  return host.to(device, at::kLong, /*non_blocking=*/true);
}

void synchronize(at::Device device) {
  if (device.is_cuda()) cuda::synchronize();
}

std::int64_t peak_bytes(at::Device device) {
  return device.is_cuda() ? cuda::peak_bytes(device.index()) : peak_resident_bytes();
}

}  // namespace trainyard
