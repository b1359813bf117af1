#pragma once

#include <span>

#include "device/device.h"
#include "plan/chunk_layout.h"
#include "weights/safetensors.h"

// Reading and writing LibTorch tensors in weight files.

namespace trainyard {

/// Returns the memory of a contiguous host tensor.
std::span<std::byte> bytes_of(const Tensor& tensor);

/// Reads a range of a stored tensor, flat and in its stored dtype.
Tensor read_elements(const TensorReader& files, const StoredTensor& tensor, Range range);

/// Appends the elements of a tensor on any device to the file.
void write_elements(SafetensorsWriter& file, const Tensor& tensor);

}  // namespace trainyard
