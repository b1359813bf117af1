#pragma once

#include <vector>

#include "export/format.h"
#include "export/gguf/architecture.h"

// Converts tensors between the model's layout and a GGUF file's.

namespace trainyard::gguf {

/// Returns the layout's model, whose weights are computed from the original's.
ModelWeights folded(const ModelWeights& original, const Layout& layout);

/// Includes a dimension that the file's header omits.
std::vector<std::int64_t> stored_shape(const TensorSpec& tensor, const TensorMapping& mapping);

/// Whether a range of the model's rows is the same range in the file. Otherwise only the whole tensor can be converted.
bool keeps_rows(const TensorSpec& tensor, const TensorMapping& mapping);

Tensor to_file(const Tensor& values, const TensorMapping& mapping);

/// The inverse: writes the entries of `values` that the file's tensor holds.
void copy_from_file(const Tensor& stored, const TensorMapping& mapping, const Tensor& values);

}  // namespace trainyard::gguf
