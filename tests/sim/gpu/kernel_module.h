#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "streams.h"

namespace sim {

/// One of the engine's own CUDA kernels, compiled for the host. It takes arguments as cuLaunchKernel() does.
struct Kernel {
  std::string_view name;
  std::function<std::vector<Access>(Extent grid, Extent block, void** arguments)> accesses;
  std::function<void(Extent grid, Extent block, void** arguments)> run;
  std::function<double(void** arguments)> flops;  ///< Empty unless it is a matmul.
  bool is_fp32 = false;
};

}  // namespace sim

/// Each element type has a module that defines this.
extern "C" [[gnu::visibility("default")]] const std::vector<sim::Kernel>* simulated_kernels();
