#include "device/cuda.h"

#include "base/error.h"
#include "device/backends.h"

#ifdef TRAINYARD_WITH_CUDA

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

namespace trainyard {

void cuda::open(c10::DeviceIndex card) {
  if (card >= c10::cuda::device_count()) {
    throw SettingError("parallel.device", "LibTorch cannot use card " + std::to_string(card) +
                                              ". CUDA 13 needs driver 580 or later, and a Turing or later card. For "
                                              "older ones, build with TRAINYARD_LIBTORCH naming another LibTorch.");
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

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, const Rendezvous& place,
                                               c10::Device device) {
  if (place.loopback) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = place.timeout;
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

c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& /*store*/,
                                               const Rendezvous& /*place*/, c10::Device /*device*/) {
  refuse();
}

}  // namespace trainyard

#endif
