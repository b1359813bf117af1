#pragma once

#include <c10/core/Device.h>

#include <cstdint>

// The calls behind device.h that need CUDA's headers. With a LibTorch that has no CUDA, each throws SettingError.

namespace trainyard::cuda {

void open(c10::DeviceIndex card);
int major_version(c10::DeviceIndex card);
void synchronize();
std::int64_t peak_bytes(c10::DeviceIndex card);

}  // namespace trainyard::cuda
