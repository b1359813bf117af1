#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <span>

#include "system/backend.h"

// Opens this process's device, a GPU or the CPU, and copies to it, with streams and synchronization.

namespace trainyard {

using at::Tensor;

/// Waits for a copy or a collective. Call it at most once, and do not touch the tensors until then.
using Completion = std::function<void()>;

/// Sets up the host's allocator and threads. Call it before any tensor exists.
void prepare_host(int threads);

/// Allows only deterministic kernels. Call it before opening the device.
void use_deterministic_kernels();

/// Makes `gpu`, or the CPU if it is empty, this process's device. Throws SettingError if CUDA cannot be used.
at::Device open_device(std::optional<std::int64_t> gpu);

/// The device must be open.
const Backend& backend_of(at::Device device);
inline const Backend& backend_of(const Tensor& tensor) { return backend_of(tensor.device()); }

/// Whether the hardware multiplies this dtype natively. Emulated 16-bit matmuls are a hundred times slower than fp32.
bool has_native_matmul(const Tensor& operand);

/// Copies `values` to the device without blocking.
Tensor to_device(std::span<const std::byte> values, at::ScalarType dtype, at::Device device);

template <std::ranges::contiguous_range Values>
Tensor to_device(const Values& values, at::Device device) {
  return to_device(std::as_bytes(std::span(values)),
                   c10::CppTypeToScalarType<std::ranges::range_value_t<Values>>::value, device);
}

/// Each direction has its own stream, since the link to the host is full duplex.
enum class Direction : std::uint8_t { kToDevice, kToHost };

/// Queues `work` on a side stream, after everything already on the compute stream, so that it overlaps with later
/// compute. The completion makes the compute stream wait for it. On the CPU, `work` runs at once.
Completion on_side_stream(at::Device device, Direction direction, const std::function<void()>& work);

/// Waits for all of the device's streams.
void synchronize(at::Device device);
/// Waits for the compute stream only.
void synchronize_compute(at::Device device);

}  // namespace trainyard
