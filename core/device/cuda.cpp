#include "device/cuda.h"

#include "base/error.h"
#include "base/system.h"
#include "device/backends.h"
#include "device/nvrtc.h"

#ifdef TRAINYARD_WITH_CUDA

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace trainyard {
namespace {

/// Micro-batches differ in size, so with fixed segments the allocator's cache would grow until the GPU is full.
void prefer_expandable_segments(c10::DeviceIndex gpu) {
  if (!has_virtual_memory(gpu) || environment("PYTORCH_ALLOC_CONF") || environment("PYTORCH_CUDA_ALLOC_CONF")) return;
  c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
}

}  // namespace

void cuda::open(c10::DeviceIndex gpu) {
  if (gpu >= c10::cuda::device_count()) {
    throw SettingError("parallel.device", "LibTorch cannot use GPU " + std::to_string(gpu) +
                                              ". Run `trainyard doctor`. parallel.device=cpu trains on the CPU.");
  }
  // cuDNN needs NVRTC too, and finds it only by its bare name.
  preload_nvrtc();
  prefer_expandable_segments(gpu);
  at::globalContext().lazyInitDevice(c10::kCUDA);
  c10::cuda::set_device(gpu);
  // Some containers enable TF32, which would keep only ten mantissa bits of each fp32 operand.
  at::globalContext().setFloat32MatmulPrecision("highest");
  setenv("NVIDIA_TF32_OVERRIDE", "0", /*replace=*/1);
  // cuDNN's attention builds a graph for each shape, and decoding has a new shape at every token.
  at::globalContext().setSDPUseCuDNN(false);
}

int cuda::capability(c10::DeviceIndex gpu) {
  const cudaDeviceProp* properties = at::cuda::getDeviceProperties(gpu);
  return 10 * properties->major + properties->minor;
}

void cuda::synchronize() { c10::cuda::device_synchronize(); }

void cuda::synchronize_current_stream() { c10::cuda::getCurrentCUDAStream().synchronize(); }

std::int64_t cuda::peak_bytes(c10::DeviceIndex gpu) {
  constexpr auto kAllPools = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return c10::cuda::CUDACachingAllocator::getDeviceStats(gpu).allocated_bytes[kAllPools].peak;
}

void cuda::reset_peak_memory(c10::DeviceIndex gpu) {
  c10::cuda::CUDACachingAllocator::emptyCache();
  c10::cuda::CUDACachingAllocator::resetPeakStats(gpu);
}

bool cuda::pin(void* memory, std::size_t bytes) {
  if (cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess) return true;
  // Clears the error, which the next launch would otherwise report.
  cudaGetLastError();
  return false;
}

void cuda::unpin(void* memory) { C10_CUDA_CHECK_WARN(cudaHostUnregister(memory)); }

std::function<void()> cuda::on_side_stream(c10::DeviceIndex gpu, int stream, const std::function<void()>& work) {
  // A process has one GPU.
  static const std::array kStreams = {c10::cuda::getStreamFromPool(/*isHighPriority=*/false, gpu),
                                      c10::cuda::getStreamFromPool(/*isHighPriority=*/false, gpu)};
  const c10::cuda::CUDAStream side = kStreams.at(stream);
  const c10::cuda::CUDAStream main = c10::cuda::getCurrentCUDAStream(gpu);
  at::cuda::CUDAEvent queued;
  queued.record(main);
  queued.block(side);
  {
    const c10::cuda::CUDAStreamGuard guard(side);
    work();
  }
  auto done = std::make_shared<at::cuda::CUDAEvent>();
  done->record(side);
  return [done, main] { done->block(main); };
}

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, const GroupOptions& peer,
                                               c10::Device device, const std::string& name) {
  if (is_loopback(peer.address)) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  // The warning says that sends and receives share one stream. The pipeline's message order relies on exactly that.
  setenv("TORCH_NCCL_SHOW_EAGER_INIT_P2P_SERIALIZATION_WARNING", "0", /*replace=*/0);
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = peer.timeout;
  options->group_name = name;
  // NCCL's kernels would queue behind matmuls that fill the GPU, and every rank waits for the last one to start.
  options->is_high_priority_stream = true;
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, peer.rank, peer.size, options);
  backend->eagerConnectSingleDevice(device);
  return backend;
}

}  // namespace trainyard

#else

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard {
namespace {

[[noreturn]] void throw_no_cuda() {
  throw SettingError("parallel.device", "This engine was built with a LibTorch that has no CUDA. Use cpu.");
}

}  // namespace

void cuda::open(c10::DeviceIndex /*gpu*/) { throw_no_cuda(); }
int cuda::capability(c10::DeviceIndex /*gpu*/) { throw_no_cuda(); }
void cuda::synchronize_current_stream() { throw_no_cuda(); }
void cuda::synchronize() { throw_no_cuda(); }
std::int64_t cuda::peak_bytes(c10::DeviceIndex /*gpu*/) { throw_no_cuda(); }
void cuda::reset_peak_memory(c10::DeviceIndex /*gpu*/) { throw_no_cuda(); }
bool cuda::pin(void* /*memory*/, std::size_t /*bytes*/) { throw_no_cuda(); }
void cuda::unpin(void* /*memory*/) { throw_no_cuda(); }

std::function<void()> cuda::on_side_stream(c10::DeviceIndex /*gpu*/, int /*stream*/,
                                           const std::function<void()>& /*work*/) {
  throw_no_cuda();
}

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& /*store*/,
                                               const GroupOptions& /*place*/, c10::Device /*device*/,
                                               const std::string& /*name*/) {
  throw_no_cuda();
}

}  // namespace trainyard

#endif
