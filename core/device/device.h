#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <ranges>
#include <span>

#include "base/backend.h"

namespace trainyard {

using at::Tensor;

/// Waits for a copy or a collective. Call it at most once, and leave the tensors alone until then.
using Completion = std::function<void()>;

/// Sets up the host's allocator and threads. Call it before any tensor exists.
void prepare_host(int threads);

/// From now on, only kernels that repeat bit for bit are used. Call it before the device is opened.
void use_deterministic_kernels();

/// Makes the GPU, or with none the CPU, this process's device. Throws SettingError if CUDA cannot be used.
at::Device open_device(std::optional<std::int64_t> gpu);

/// The device must be open.
const Backend& backend_of(at::Device device);
inline const Backend& backend_of(const Tensor& tensor) { return backend_of(tensor.device()); }

/// Whether matmuls of this tensor's type run in hardware. Elsewhere 16-bit ones are a hundred times slower than fp32's.
bool multiplies_directly(const Tensor& operand);

/// A copy on the device, made without waiting for it.
Tensor to_device(std::span<const std::byte> values, at::ScalarType type, at::Device device);

template <std::ranges::contiguous_range Values>
Tensor to_device(const Values& values, at::Device device) {
  return to_device(std::as_bytes(std::span(values)),
                   c10::CppTypeToScalarType<std::ranges::range_value_t<Values>>::value, device);
}

/// Each has a stream of its own, since the link to the host carries both at once.
enum class Direction : std::uint8_t { kToDevice, kToHost };

/// Queues `work` on a side stream, behind all that the compute stream has queued, so that it overlaps with what that
/// gets next. The completion makes the compute stream wait for it. On the CPU it is simply done.
Completion on_side_stream(at::Device device, Direction direction, const std::function<void()>& work);

/// Waits for the work that is queued on the device, on all its streams.
void synchronize(at::Device device);
/// Waits for the compute stream alone.
void synchronize_compute(at::Device device);

}  // namespace trainyard
