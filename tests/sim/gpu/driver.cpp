// The CUDA driver: devices, the virtual memory behind expandable segments, and modules compiled at run time.

#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "kernel_module.h"
#include "runtime.h"

using namespace sim;

namespace {

struct Allocation {
  int device = 0;
  std::int64_t bytes = 0;
};

/// Empty for a module that is not ours.
const std::vector<Kernel> kForeign;

template <typename Value>
CUresult give(Value* into, const std::type_identity_t<Value>& value) {
  *into = value;
  return CUDA_SUCCESS;
}

/// The host's build of the kernels that NVRTC compiled into `image`, which names their element type.
const std::vector<Kernel>* kernels_in(const void* image) {
  const auto* start = static_cast<const char*>(image);
  if (std::string_view(start, SELFMAG) != ELFMAG) return &kForeign;
  const std::string_view bytes(start, static_cast<const Elf64_Ehdr*>(image)->e_shoff);
  for (const std::string type : {"fp32", "fp16", "bf16"}) {
    if (bytes.find("elements_are_" + type) == std::string_view::npos) continue;
    void* module = ::dlopen(part_of_simulator("kernels_" + type + ".so").c_str(), RTLD_NOW);
    if (module == nullptr) fail(::dlerror());
    return reinterpret_cast<decltype(&simulated_kernels)>(::dlsym(module, "simulated_kernels"))();
  }
  return &kForeign;
}

}  // namespace

extern "C" {

/// Tells the engine that its GPUs are simulated, and whether they hold values.
bool trainyard_simulated_gpus_hold_values() { return machine().has_values; }

CUresult cuInit(unsigned /*flags*/) { return machine().visible.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, machine().driver); }
CUresult cuDeviceGetCount(int* count) { return give(count, static_cast<int>(machine().visible.size())); }
CUresult cuDeviceGet(CUdevice* device, int number) { return give(device, number); }
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return give(bytes, machine().visible.at(device).bytes);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  cudaDeviceGetAttribute(value, static_cast<cudaDeviceAttr>(attribute), device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return give(name + machine().visible.at(device).name.copy(name, size - 1), '\0');
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  machine().visible.at(device).uuid().copy(uuid->bytes, sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  return give(active, has_context(device));
}

CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, reinterpret_cast<CUcontext>(&stream_of(nullptr))); }

CUresult cuGetErrorString(CUresult error, const char** text) {
  return give(text, error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "an error of the simulated driver");
}

// NVRTC probes the driver with these, and works without it.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuGetProcAddress(const char*, void** function, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
  *function = nullptr;
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAddressReserve(CUdeviceptr* begin, std::size_t bytes, std::size_t, CUdeviceptr, unsigned long long) {
  return give(begin, reserve_addresses(bytes));
}

CUresult cuMemAddressFree(CUdeviceptr /*begin*/, std::size_t /*bytes*/) { return CUDA_SUCCESS; }

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long /*flags*/) {
  const Allocation wanted{properties->location.id, static_cast<std::int64_t>(bytes)};
  if (has_fault("allocation") || !take_memory(machine().visible.at(wanted.device), wanted.bytes)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return give(handle, address_of(new Allocation(wanted)));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  const std::unique_ptr<Allocation> allocation(reinterpret_cast<Allocation*>(handle));
  take_memory(machine().visible.at(allocation->device), -allocation->bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr begin, std::size_t bytes, std::size_t /*offset*/, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  map_memory(begin, bytes, reinterpret_cast<Allocation*>(handle)->device);
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr, std::size_t, const CUmemAccessDesc*, std::size_t) { return CUDA_SUCCESS; }

CUresult cuMemUnmap(CUdeviceptr begin, std::size_t bytes) {
  require_unused(begin, bytes, "unmaps");
  unmap_memory(begin, bytes);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return give(module, reinterpret_cast<CUmodule>(address_of(kernels_in(image))));
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const auto& kernels = *reinterpret_cast<const std::vector<Kernel>*>(module);
  // LibTorch compiles some of its own kernels at run time too.
  if (kernels.empty()) return give(function, reinterpret_cast<CUfunction>(module));
  const auto kernel = std::ranges::find(kernels, name, &Kernel::name);
  if (kernel == kernels.end()) fail(fmt::format("the kernel {} has no row in tests/sim/gpu/kernel_module.cpp", name));
  return give(function, reinterpret_cast<CUfunction>(address_of(&*kernel)));
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream handle, void** arguments,
                        void** /*extra*/) {
  const Extent grid{grid_x, grid_y, grid_z};
  const Extent block{block_x, block_y, block_z};
  Stream& stream = stream_of(handle);
  const auto* kernel = address_of(function) == address_of(&kForeign) ? nullptr : reinterpret_cast<Kernel*>(function);
  const std::string_view name = kernel != nullptr ? kernel->name : "a kernel that LibTorch compiled";
  check_launch(name, stream, grid, block, shared_bytes);
  if (kernel == nullptr) {
    launch_foreign_kernel(name, stream);
    return CUDA_SUCCESS;
  }
  const std::vector<Access> accesses = kernel->accesses(grid, block, arguments);
  double bytes = 0;
  for (const Access& access : accesses) bytes += static_cast<double>(access.bytes);
  const double flops = kernel->flops ? kernel->flops(arguments) : 0;
  enqueue(stream, {name, accesses, kernel_seconds(stream.gpu(), bytes, flops, kernel->is_fp32)});
  if (machine().has_values && !has_fault(fmt::format("skipped:{}", name))) kernel->run(grid, block, arguments);
  return CUDA_SUCCESS;
}

}  // extern "C"
