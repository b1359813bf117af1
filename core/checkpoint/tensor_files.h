#pragma once

#include <string>

#include "device/device.h"
#include "hub/safetensors.h"
#include "plan/chunk_layout.h"

// Between tensors and their files.

namespace trainyard {

/// F32, BF16 or F16.
at::ScalarType stored_type(const std::string& dtype);

/// Some elements of a stored tensor, flat and in its own type.
Tensor read_elements(const TensorReader& files, const StoredTensor& tensor, Range range);

/// Writes the tensor's elements, from any device, as the file's next bytes.
void write_elements(SafetensorsWriter& file, const Tensor& tensor);

}  // namespace trainyard
