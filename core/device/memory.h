#pragma once

#include <cstdint>
#include <exception>

#include "device/device.h"

// Allocates host memory and measures peak memory. When the CPU is the device, pinned tensors count as host memory and
// not as the device's.

namespace trainyard {

/// Installs an allocator that counts the bytes of CPU tensors. prepare_host() calls it.
void count_host_tensors();

/// Allocates a flat pinned tensor, which `device` can copy to and from while it computes. If the driver refuses to pin
/// it, the copies are slower and blocking, but still correct.
Tensor pinned_tensor(std::int64_t elements, at::ScalarType dtype, at::Device device);

/// Faults in memory until the CPU's tensors have `bytes` resident. A run then has its peak memory from the first step,
/// so another program cannot take that memory before the heaviest step.
void prefault_host_memory(std::int64_t bytes);

/// Frees the tensor's storage at once, even if a collective's bookkeeping still refers to the tensor.
void free_storage(const Tensor& tensor);

/// Whether `error` is an out-of-memory error from an allocator, CUDA, cuBLAS, cuDNN or NCCL.
bool is_out_of_memory(const std::exception& error);

/// Returns malloc's free memory, such as freed pinned tensors, to the system.
void trim_host_memory();

/// The peak bytes of live tensors on the device.
std::int64_t peak_tensor_bytes(at::Device device);

/// Resets the peak to the bytes that are live now.
void reset_peak_memory(at::Device device);

/// This process's peak memory: allocated bytes on a GPU, or resident bytes on the CPU.
std::int64_t peak_bytes(at::Device device);

}  // namespace trainyard
