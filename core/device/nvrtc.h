#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// CUDA source of our own, compiled at run time by the NVRTC that comes with LibTorch. So nobody needs a CUDA toolkit,
// and the code is always for the GPU at hand. Faults are std::runtime_error.

namespace trainyard {

/// Loads the NVRTC that came with LibTorch, so that other libraries find it by name.
void preload_nvrtc();

/// Whether the driver can map memory piece by piece on this GPU, as some virtual ones cannot.
bool has_virtual_memory(int gpu);

/// Machine code for a compute capability such as 90. It needs no GPU. `definitions` are "NAME=VALUE".
std::string compile_for_gpu(const std::string& source, const std::vector<std::string>& definitions, int capability);

/// `blocks` blocks, each of `threads` across and `rows` down.
struct Launch {
  std::int64_t blocks = 1;
  std::int64_t threads = 1;
  std::int64_t rows = 1;
};

/// Compiled for this process's GPU, and loaded on it for good.
class GpuCode {
 public:
  GpuCode(const std::string& source, const std::vector<std::string>& definitions);

  /// Queues a kernel on the current stream. The arguments must have exactly the types of its parameters.
  template <typename... Arguments>
  void run(const char* kernel, const Launch& launch, Arguments... arguments) const {
    std::array<void*, sizeof...(Arguments)> addresses = {static_cast<void*>(&arguments)...};
    queue(kernel, launch, addresses);
  }

 private:
  void queue(const char* kernel, const Launch& launch, std::span<void*> arguments) const;

  void* module_ = nullptr;
};

}  // namespace trainyard
