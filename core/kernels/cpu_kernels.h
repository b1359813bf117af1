#pragma once

#include <memory>

#include "base/cpu_features.h"
#include "kernels/kernels.h"

namespace trainyard {

/// For the host's tensors of any type. No result depends on the number of threads.
std::unique_ptr<Kernels> make_cpu_kernels(VectorUnit unit);

}  // namespace trainyard
