#include "device/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstdlib>

#include "base/activity.h"
#include "device/cuda.h"
#include "device/memory.h"

namespace trainyard {

void prepare_host(int threads) {
  count_host_tensors();
  at::set_num_threads(threads);
}

void use_deterministic_kernels() {
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  // With warn_only, attention's backward pass would stay nondeterministic.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

at::Device open_device(std::optional<std::int64_t> gpu) {
  if (!gpu) return at::kCPU;
  const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(*gpu));
  cuda::open(device.index());
  return device;
}

const Backend& backend_of(at::Device device) {
  static const Backend kCpu = Backend::cpu();
  if (device.is_cpu()) return kCpu;
  // A process has one GPU.
  static const Backend kGpu = Backend::cuda(cuda::capability(device.index()));
  return kGpu;
}

bool has_native_matmul(const Tensor& operand) {
  if (operand.scalar_type() == at::kBFloat16) return backend_of(operand).has_bf16_matmul;
  return operand.scalar_type() != at::kHalf || backend_of(operand).has_fp16_matmul;
}

Tensor to_device(std::span<const std::byte> values, at::ScalarType dtype, at::Device device) {
  const auto count = static_cast<std::int64_t>(values.size() / at::elementSize(dtype));
  // A copy from pageable memory would wait for all queued GPU work.
  const Tensor host = at::empty({count}, at::TensorOptions(dtype).pinned_memory(backend_of(device).is_gpu));
  std::ranges::copy(values, static_cast<std::byte*>(host.data_ptr()));
  return host.to(device, dtype, /*non_blocking=*/true);
}

Completion on_side_stream(at::Device device, Direction direction, const std::function<void()>& work) {
  if (backend_of(device).is_gpu) return cuda::on_side_stream(device.index(), static_cast<int>(direction), work);
  work();
  return [] {};
}

void synchronize(at::Device device) {
  if (!backend_of(device).is_gpu) return;
  const GpuSection section(true);
  cuda::synchronize();
}

void synchronize_compute(at::Device device) {
  if (backend_of(device).is_gpu) cuda::synchronize_current_stream();
}

}  // namespace trainyard
