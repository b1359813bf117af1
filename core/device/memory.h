#pragma once

#include <cstdint>
#include <exception>

#include "device/device.h"

// With no GPU, the CPU stands in as the device, and pinned tensors are the host's: they are counted apart.

namespace trainyard {

/// Makes the CPU's tensors countable. prepare_host() calls it.
void count_host_tensors();

/// A flat tensor in the host's memory, which `device` can copy to and from while it computes. Where the driver
/// refuses to pin it, those copies are slower and wait, but are as right.
Tensor pinned_tensor(std::int64_t elements, at::ScalarType type, at::Device device);

/// Makes `bytes` resident for the CPU's tensors, with those that exist. A run then has its peak from its first step on,
/// and cannot lose that memory to another program before its heaviest step comes.
void claim_host_memory(std::int64_t bytes);

/// Frees the memory under `tensor` at once, although a collective's bookkeeping may still refer to it.
void free_storage(const Tensor& tensor);

/// Whether it says that the allocator, CUDA, cuBLAS, cuDNN or NCCL found no memory.
bool is_out_of_memory(const std::exception& error);

/// Of what malloc keeps to use again, such as a GPU's pinned tensors.
void return_freed_host_memory();

/// The most bytes of tensors that were alive on the device at one time.
std::int64_t peak_tensor_bytes(at::Device device);

/// Starts that count again from what is alive now.
void forget_peak(at::Device device);

/// The most memory that this process has held: allocated on a GPU, or resident on the host.
std::int64_t peak_bytes(at::Device device);

}  // namespace trainyard
