#pragma once

#include <vector>

#include "base/files.h"
#include "weights/stored_tensor.h"

namespace trainyard {

/// Lists the tensors of a state dict written by torch.save, as a zip archive or in the legacy format (before PyTorch
/// 1.6). Like weights_only=True, it executes nothing from the file. Throws FileError, also if the pickle refers to any
/// class or function that plain tensors do not need.
std::vector<TensorLocation> list_torch_file(const File& file);

}  // namespace trainyard
