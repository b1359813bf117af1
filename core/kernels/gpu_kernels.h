#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/nvrtc.h"
#include "kernels/kernels.h"

// The fused CUDA kernels, compiled at run time.

namespace trainyard {

/// The source of element_maths.h and the .cu files, and the macro definitions that select its dtype.
const char* gpu_source();
std::vector<std::string> gpu_definitions(at::ScalarType dtype);

/// Compiles that source for this process's GPU, once for each dtype.
const GpuModule& gpu_module(at::ScalarType dtype);

/// Compiles the kernels for one dtype on this process's GPU. Unsupported shapes use the reference implementation.
std::unique_ptr<Kernels> compile_gpu_kernels(at::ScalarType dtype);

}  // namespace trainyard
