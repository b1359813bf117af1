#include "device/nvrtc.h"

#include <stdexcept>

#ifdef TRAINYARD_WITH_CUDA

#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <filesystem>
#include <memory>
#include <mutex>

namespace trainyard {
namespace {

/// Loaded on first use, since a machine with no GPU has no driver.
template <typename Function>
Function* find_in(const std::string& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW);
  void* const function = handle == nullptr ? nullptr : dlsym(handle, name);
  if (function == nullptr) throw std::runtime_error(library + " cannot be loaded, or has no " + name + ".");
  return reinterpret_cast<Function*>(function);
}

/// NVRTC and its built-ins are opened by their bare names, which finds a wheel's copies only if they are already
/// loaded. They are next to the CUDA runtime that LibTorch loads, or before CUDA 13 in their own folder.
void load_compiler_beside_runtime() {
  Dl_info runtime{};
  if (dladdr(reinterpret_cast<void*>(&cudaGetErrorString), &runtime) == 0) return;
  const std::filesystem::path beside = std::filesystem::path(runtime.dli_fname).parent_path();
  for (const std::filesystem::path& folder : {beside, beside / "../../cuda_nvrtc/lib"}) {
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(folder, absent)) {
      const std::string name = file.path().filename();
      if (name.starts_with("libnvrtc.so.") || name.starts_with("libnvrtc-builtins.so.")) {
        dlopen(file.path().c_str(), RTLD_LAZY);
      }
    }
  }
}

template <typename Function>
Function* compiler(const char* name) {
  preload_nvrtc();
  return find_in<Function>("libnvrtc.so." + std::to_string(CUDA_VERSION / 1000), name);
}

template <typename Function>
Function* driver(const char* name) {
  return find_in<Function>("libcuda.so.1", name);
}

void check(CUresult result, const std::string& what) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver<decltype(cuGetErrorString)>("cuGetErrorString")(result, &reason);
  throw std::runtime_error("CUDA cannot " + what + ": " + (reason == nullptr ? "unknown error" : reason) + ".");
}

/// Returns the compile log or the cubin, whose getters have the same signature.
std::string program_output(nvrtcProgram program, const std::string& getter) {
  std::size_t size = 0;
  compiler<decltype(nvrtcGetCUBINSize)>((getter + "Size").c_str())(program, &size);
  std::string output(size, '\0');
  compiler<decltype(nvrtcGetCUBIN)>(getter.c_str())(program, output.data());
  return output;
}

}  // namespace

bool has_virtual_memory(int gpu) {
  CUdevice device = 0;
  int is_supported = 0;
  check(driver<decltype(cuDeviceGet)>("cuDeviceGet")(&device, gpu), "find the GPU");
  driver<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute")(
      &is_supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
  return is_supported != 0;
}

void preload_nvrtc() {
  static std::once_flag loaded;
  std::call_once(loaded, load_compiler_beside_runtime);
}

std::string compile_for_gpu(const std::string& source, const std::vector<std::string>& definitions, int capability) {
  std::vector<std::string> options = {"--std=c++17", "--gpu-architecture=sm_" + std::to_string(capability)};
  for (const std::string& definition : definitions) options.push_back("-D" + definition);
  std::vector<const char*> argv;
  argv.reserve(options.size());
  for (const std::string& option : options) argv.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  compiler<decltype(nvrtcCreateProgram)>("nvrtcCreateProgram")(&program, source.c_str(), "kernels.cu", 0, {}, {});
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, compiler<decltype(nvrtcDestroyProgram)>("nvrtcDestroyProgram"));
  const auto compile = compiler<decltype(nvrtcCompileProgram)>("nvrtcCompileProgram");
  if (compile(program, static_cast<int>(argv.size()), argv.data()) != NVRTC_SUCCESS) {
    const std::string log = program_output(program, "nvrtcGetProgramLog");
    throw std::runtime_error("NVRTC cannot compile the kernels: " + log.substr(0, log.find('\0')));
  }
  return program_output(program, "nvrtcGetCUBIN");
}

GpuModule::GpuModule(const std::string& source, const std::vector<std::string>& definitions) {
  const cudaDeviceProp* gpu = at::cuda::getCurrentDeviceProperties();
  const std::string code = compile_for_gpu(source, definitions, gpu->major * 10 + gpu->minor);
  CUmodule module = nullptr;
  check(driver<decltype(cuModuleLoadData)>("cuModuleLoadData")(&module, code.data()), "load the kernels");
  module_ = module;
}

void GpuModule::queue(const char* kernel, const LaunchConfig& launch, std::span<void*> arguments) const {
  static const auto kFind = driver<decltype(cuModuleGetFunction)>("cuModuleGetFunction");
  static const auto kLaunch = driver<decltype(cuLaunchKernel)>("cuLaunchKernel");
  if (launch.blocks == 0) return;
  CUfunction function = nullptr;
  check(kFind(&function, static_cast<CUmodule>(module_), kernel), std::string("find ") + kernel);
  check(kLaunch(function, launch.blocks, 1, 1, launch.threads, launch.rows, 1, 0, c10::cuda::getCurrentCUDAStream(),
                arguments.data(), nullptr),
        std::string("start ") + kernel);
}

}  // namespace trainyard

#else

namespace trainyard {

void preload_nvrtc() {}
bool has_virtual_memory(int /*gpu*/) { return false; }

std::string compile_for_gpu(const std::string& /*source*/, const std::vector<std::string>& /*definitions*/,
                            int /*capability*/) {
  throw std::runtime_error("This engine was built with a LibTorch that has no CUDA.");
}

GpuModule::GpuModule(const std::string& source, const std::vector<std::string>& definitions) {
  compile_for_gpu(source, definitions, 0);
}

void GpuModule::queue(const char* /*kernel*/, const LaunchConfig& /*launch*/, std::span<void*> /*arguments*/) const {}

}  // namespace trainyard

#endif
