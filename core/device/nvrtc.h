#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// Compiles and launches CUDA source at run time, with the NVRTC that comes with LibTorch. No CUDA toolkit is needed,
// and the code always matches the GPU. Errors are std::runtime_error.

namespace trainyard {

/// Loads the NVRTC that came with LibTorch, so that other libraries find it by name.
void preload_nvrtc();

/// Whether the GPU supports CUDA's virtual memory management. Some virtualized GPUs do not.
bool has_virtual_memory(int gpu);

/// Returns a cubin for a compute capability such as 90. It needs no GPU. `definitions` are "NAME=VALUE".
std::string compile_for_gpu(const std::string& source, const std::vector<std::string>& definitions, int capability);

/// A launch configuration: gridDim.x, blockDim.x and blockDim.y.
struct LaunchConfig {
  std::int64_t blocks = 1;
  std::int64_t threads = 1;
  std::int64_t rows = 1;
};

/// A module compiled for this process's GPU. It is never unloaded.
class GpuModule {
 public:
  GpuModule(const std::string& source, const std::vector<std::string>& definitions);

  /// Queues a kernel on the current stream. The arguments must have exactly the types of its parameters.
  template <typename... Arguments>
  void run(const char* kernel, const LaunchConfig& launch, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> addresses = {static_cast<void*>(&arguments)...};
    queue(kernel, launch, addresses);
  }

 private:
  void queue(const char* kernel, const LaunchConfig& launch, std::span<void*> arguments) const;

  void* module_ = nullptr;
};

}  // namespace trainyard
