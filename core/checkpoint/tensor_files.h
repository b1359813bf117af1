#pragma once

#include <span>

#include "device/device.h"
#include "plan/chunk_layout.h"
#include "weights/safetensors.h"

// Between tensors and their files.

namespace trainyard {

/// Of a contiguous tensor on the host.
std::span<std::byte> bytes_of(const Tensor& tensor);

/// Some elements of a stored tensor, flat and in its own type.
Tensor read_elements(const TensorReader& files, const StoredTensor& tensor, Range range);

/// Writes the tensor's elements, from any device, as the file's next bytes.
void write_elements(SafetensorsWriter& file, const Tensor& tensor);

}  // namespace trainyard
