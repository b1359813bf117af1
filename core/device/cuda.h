#pragma once

#include <c10/core/Device.h>

#include <cstddef>
#include <cstdint>
#include <functional>

// The calls behind device.h that need CUDA's headers. With a LibTorch that has no CUDA, each throws SettingError.

namespace trainyard::cuda {

void open(c10::DeviceIndex gpu);
int capability(c10::DeviceIndex gpu);
void synchronize();
void synchronize_current_stream();
std::int64_t peak_bytes(c10::DeviceIndex gpu);
void reset_peak_memory(c10::DeviceIndex gpu);
/// Returns false if the driver refuses.
[[nodiscard]] bool pin(void* memory, std::size_t bytes);
void unpin(void* memory);
/// Calls `work` with side stream 0 or 1 as the current stream.
std::function<void()> on_side_stream(c10::DeviceIndex gpu, int stream, const std::function<void()>& work);

}  // namespace trainyard::cuda
