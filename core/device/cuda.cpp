#include "device/cuda.h"

#include "base/error.h"
#include "device/backends.h"

#ifdef TRAINYARD_WITH_CUDA

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstdlib>
#include <memory>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace trainyard {

void cuda::open(c10::DeviceIndex card) {
  if (card >= c10::cuda::device_count()) {
    throw SettingError("parallel.device", "LibTorch cannot use card " + std::to_string(card) +
                                              ". CUDA 13 needs driver 580 or later, and a Turing or later card. For "
                                              "older ones, build with TRAINYARD_LIBTORCH naming another LibTorch, or "
                                              "use cpu. `trainyard doctor` says more.");
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  c10::cuda::set_device(card);
  // cuDNN's attention builds a graph for each shape, and decoding has a new shape at every token.
  at::globalContext().setSDPUseCuDNN(false);
}

int cuda::major_version(c10::DeviceIndex card) { return at::cuda::getDeviceProperties(card)->major; }

void cuda::synchronize() { c10::cuda::device_synchronize(); }

std::int64_t cuda::peak_bytes(c10::DeviceIndex card) {
  constexpr auto kAllPools = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  return c10::cuda::CUDACachingAllocator::getDeviceStats(card).allocated_bytes[kAllPools].peak;
}

void cuda::forget_peak(c10::DeviceIndex card) {
  c10::cuda::CUDACachingAllocator::emptyCache();
  c10::cuda::CUDACachingAllocator::resetPeakStats(card);
}

void cuda::pin(void* memory, std::size_t bytes) {
  const cudaError_t outcome = cudaHostRegister(memory, bytes, cudaHostRegisterDefault);
  TORCH_CHECK_WITH(OutOfMemoryError, outcome != cudaErrorMemoryAllocation, "The host has no room to pin ", bytes,
                   " bytes.");
  C10_CUDA_CHECK(outcome);
}

void cuda::unpin(void* memory) { C10_CUDA_CHECK_WARN(cudaHostUnregister(memory)); }

std::function<void()> cuda::on_side_stream(c10::DeviceIndex card, const std::function<void()>& work) {
  // A process has one card. One stream keeps its copies in the order that they were asked for.
  static const c10::cuda::CUDAStream kSide = c10::cuda::getStreamFromPool(/*isHighPriority=*/false, card);
  const c10::cuda::CUDAStream main = c10::cuda::getCurrentCUDAStream(card);
  at::cuda::CUDAEvent queued;
  queued.record(main);
  queued.block(kSide);
  {
    const c10::cuda::CUDAStreamGuard guard(kSide);
    work();
  }
  auto done = std::make_shared<at::cuda::CUDAEvent>();
  done->record(kSide);
  return [done, main] { done->block(main); };
}

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, const Rendezvous& place,
                                               c10::Device device, const std::string& name) {
  if (place.address == kLoopbackAddress) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = place.timeout;
  options->group_name = name;
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, place.rank, place.size, options);
  backend->eagerConnectSingleDevice(device);
  return backend;
}

}  // namespace trainyard

#else

#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace trainyard {
namespace {

[[noreturn]] void refuse() {
  throw SettingError("parallel.device", "This engine was built with a LibTorch that has no CUDA. Use cpu.");
}

}  // namespace

void cuda::open(c10::DeviceIndex /*card*/) { refuse(); }
int cuda::major_version(c10::DeviceIndex /*card*/) { refuse(); }
void cuda::synchronize() { refuse(); }
std::int64_t cuda::peak_bytes(c10::DeviceIndex /*card*/) { refuse(); }
void cuda::forget_peak(c10::DeviceIndex /*card*/) { refuse(); }
void cuda::pin(void* /*memory*/, std::size_t /*bytes*/) { refuse(); }
void cuda::unpin(void* /*memory*/) { refuse(); }

std::function<void()> cuda::on_side_stream(c10::DeviceIndex /*card*/, const std::function<void()>& /*work*/) {
  refuse();
}

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& /*store*/,
                                               const Rendezvous& /*place*/, c10::Device /*device*/,
                                               const std::string& /*name*/) {
  refuse();
}

}  // namespace trainyard

#endif
