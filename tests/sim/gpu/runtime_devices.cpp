// The CUDA runtime: devices, errors and LibTorch's own kernels.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstring>
#include <unordered_map>
#include <utility>

#include "runtime.h"
#include "streams.h"

namespace sim {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct Configuration {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
  void* stream = nullptr;
};

thread_local Configuration pushed;

auto& kernel_names = *new std::unordered_map<const void*, const char*>();

const Gpu& current_gpu() { return machine().visible.at(current_device()); }

/// In a process that has LibTorch, before its first operator on a GPU.
void load_operators() {
  static std::once_flag loaded;
  if (::dlopen("libtorch_cuda.so", RTLD_NOLOAD | RTLD_LAZY) == nullptr) return;
  std::call_once(loaded, [] {
    if (::dlopen(part_of_simulator("operators.so").c_str(), RTLD_NOW) == nullptr) fail(::dlerror());
  });
}

cudaError_t launch(const void* kernel, const Configuration& with) {
  // What PyTorch's wheels for CUDA 13 are compiled for.
  if (current_gpu().capability < 75) return refuse(cudaErrorNoKernelImageForDevice);
  const auto known = kernel_names.find(kernel);
  const char* name = known != kernel_names.end() ? known->second : "a kernel";
  Stream& stream = stream_of(with.stream);
  check_launch(name, stream, {with.grid.x, with.grid.y, with.grid.z}, {with.block.x, with.block.y, with.block.z},
               with.shared_bytes);
  launch_foreign_kernel(name, stream);
  return cudaSuccess;
}

}  // namespace

cudaError_t refuse(cudaError_t error) { return last_error = error; }

}  // namespace sim

using namespace sim;

extern "C" {

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}

void __cudaRegisterFunction(void** /*binary*/, const char* kernel, char* /*device_name*/, const char* name) {
  kernel_names[kernel] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes, void* stream) {
  pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes, void** stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  return answer(stream, pushed.stream);
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) { return answer(kernel, function); }

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** /*arguments*/,
                               std::size_t shared_bytes, void* stream) {
  return launch(kernel, {grid, block, shared_bytes, stream});
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute attribute, int value) {
  const bool is_too_much =
      attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value > current_gpu().shared_bytes;
  return is_too_much ? refuse(cudaErrorInvalidValue) : cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  // PyTorch's wheels have no code for 8.9, which runs that for 8.6. CUB refuses a version that it was not compiled for.
  const int capability = current_gpu().capability == 89 ? 86 : current_gpu().capability;
  return answer(attributes,
                {.maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = capability, .binaryVersion = capability});
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* /*kernel*/, int /*threads*/,
                                                                   std::size_t /*shared_bytes*/, unsigned /*flags*/) {
  return answer(blocks, 2);
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, machine().driver); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver / 1000 < CUDART_VERSION / 1000) return refuse(cudaErrorInsufficientDriver);
  if (machine().visible.empty()) return refuse(cudaErrorNoDevice);
  load_operators();
  return answer(count, static_cast<int>(machine().visible.size()));
}

cudaError_t cudaGetDevice(int* device) { return answer(device, current_device()); }

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(machine().visible)) return refuse(cudaErrorInvalidDevice);
  use_device(current_device() = device);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) { return answer(can, 0); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const Gpu& gpu = machine().visible.at(device);
  cudaDeviceProp& own = *properties = {};
  gpu.name.copy(own.name, sizeof own.name - 1);
  gpu.uuid().copy(own.uuid.bytes, sizeof own.uuid.bytes);
  own.major = gpu.capability / 10;
  own.minor = gpu.capability % 10;
  own.totalGlobalMem = gpu.bytes;
  own.warpSize = 32;
  own.maxThreadsPerBlock = own.maxThreadsDim[0] = own.maxThreadsDim[1] = 1024;
  own.maxThreadsDim[2] = 64;
  own.maxGridSize[0] = 0x7fffffff;
  own.maxGridSize[1] = own.maxGridSize[2] = 65535;
  own.multiProcessorCount = gpu.multiprocessors;
  own.maxThreadsPerMultiProcessor = gpu.threads_per_multiprocessor;
  own.maxBlocksPerMultiProcessor = 16;
  own.sharedMemPerBlock = 49152;
  own.sharedMemPerBlockOptin = gpu.shared_bytes;
  own.sharedMemPerMultiprocessor = gpu.shared_bytes + 1024;
  own.regsPerBlock = own.regsPerMultiprocessor = 65536;
  own.l2CacheSize = 6 * kMebibyte;
  own.unifiedAddressing = 1;
  own.pciBusID = gpu.slot;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const Gpu& gpu = machine().visible.at(device);
  const std::unordered_map<cudaDeviceAttr, int> known = {
      {cudaDevAttrComputeCapabilityMajor, gpu.capability / 10},
      {cudaDevAttrComputeCapabilityMinor, gpu.capability % 10},
      {cudaDevAttrMultiProcessorCount, gpu.multiprocessors},
      {cudaDevAttrMaxThreadsPerMultiProcessor, gpu.threads_per_multiprocessor},
      {cudaDevAttrMaxThreadsPerBlock, 1024},
      {cudaDevAttrMaxGridDimX, 0x7fffffff},
      {cudaDevAttrMaxSharedMemoryPerBlock, 49152},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu.shared_bytes},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, gpu.shared_bytes + 1024},
      {cudaDevAttrWarpSize, 32},
      {cudaDevAttrClockRate, gpu.clock_mhz * 1000},
      {cudaDevAttrMemoryClockRate, gpu.memory_clock_mhz * 1000},
      {cudaDevAttrGlobalMemoryBusWidth, gpu.memory_bus_bits},
      {static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED), 1}};
  // The others are features that these GPUs do without.
  return answer(value, known.contains(attribute) ? known.at(attribute) : 0);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* result) {
  *function = ::dlsym(RTLD_DEFAULT, name);
  // LibTorch looks up many functions that it never calls.
  void (*const unsimulated)() = [] { fail("a function of the driver is called that is not simulated"); };
  if (*function == nullptr) *function = reinterpret_cast<void*>(unsimulated);
  return answer(result, cudaDriverEntryPointSuccess);
}

}  // extern "C"
