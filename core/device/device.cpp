#include "device/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "base/processor.h"
#include "device/cuda.h"
#include "device/memory.h"

namespace trainyard {

void prepare_host(int threads) {
  // By default every large tensor is mapped afresh and faults in page by page, which costs more than filling it.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  count_host_tensors();
  at::set_num_threads(threads);
}

void use_deterministic_kernels() {
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  // With warnings only, attention's backward pass would stay as it is.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

at::Device open_device(std::optional<std::int64_t> card) {
  if (!card) return at::kCPU;
  const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(*card));
  cuda::open(device.index());
  return device;
}

bool multiplies_directly(const Tensor& operand) {
  if (operand.is_cuda() || operand.scalar_type() == at::kFloat) return true;
  return operand.scalar_type() == at::kBFloat16 && processor_multiplies_bf16();
}

bool has_flash_attention(at::Device device) { return device.is_cuda() && cuda::major_version(device.index()) >= 8; }

Tensor to_device(std::span<const std::byte> values, at::ScalarType type, at::Device device) {
  const auto count = static_cast<std::int64_t>(values.size() / at::elementSize(type));
  // A copy from ordinary memory would wait for all that the card has queued.
  const Tensor host = at::empty({count}, at::TensorOptions(type).pinned_memory(device.is_cuda()));
  std::ranges::copy(values, static_cast<std::byte*>(host.data_ptr()));
  return host.to(device, type, /*non_blocking=*/true);
}

Completion on_side_stream(at::Device device, const std::function<void()>& work) {
  if (device.is_cuda()) return cuda::on_side_stream(device.index(), work);
  work();
  return [] {};
}

void synchronize(at::Device device) {
  if (device.is_cuda()) cuda::synchronize();
}

}  // namespace trainyard
