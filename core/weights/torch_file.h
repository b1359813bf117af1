#pragma once

#include <vector>

#include "base/files.h"
#include "weights/stored_tensor.h"

namespace trainyard {

/// The tensors of a dictionary that torch.save wrote, as a zip archive or in the format before PyTorch 1.6. Nothing in
/// the file is run. Throws FileError, also for a file that names any class or function beyond those of plain tensors.
std::vector<PlacedTensor> list_torch_file(const File& file);

}  // namespace trainyard
