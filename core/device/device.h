#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <span>

namespace trainyard {

using at::Tensor;

/// Sets up the host's allocator and threads. Call it before any tensor exists.
void prepare_host(int threads);

/// Makes the card, or with none the processor, this process's device. Throws SettingError if CUDA cannot be used.
at::Device open_device(std::optional<std::int64_t> card);

/// Whether bf16 matrix products run in hardware. Elsewhere they are a hundred times slower than fp32's.
bool multiplies_bf16(at::Device device);

bool has_flash_attention(at::Device device);

/// A copy on the device, made without waiting for it.
Tensor to_device(std::span<const std::int64_t> values, at::Device device);

/// Waits for the work that is queued on the device.
void synchronize(at::Device device);

/// The most memory that this process has held: allocated on a card, or resident on the host.
std::int64_t peak_bytes(at::Device device);

}  // namespace trainyard
