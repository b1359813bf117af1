#pragma once

#include "ops/kernels/kernels.h"

namespace trainyard {

/// Runs each of `kernels` on seeded tensors of this type and device, and the plain ones on the processor in fp32.
/// Throws std::runtime_error, naming the first that differs by more than rounding.
void try_kernels(const Kernels& kernels, const at::TensorOptions& options);

}  // namespace trainyard
