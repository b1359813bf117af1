#pragma once

#include <memory>

#include "kernels/kernels.h"
#include "system/cpu_features.h"

namespace trainyard {

/// The fused kernels for CPU tensors of any dtype. Results do not depend on the number of threads.
std::unique_ptr<Kernels> make_cpu_kernels(VectorUnit unit);

}  // namespace trainyard
