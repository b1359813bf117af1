#pragma once

#include <memory>

#include "base/processor.h"
#include "ops/kernels/kernels.h"

namespace trainyard {

/// For the host's tensors of any type. No result depends on the number of threads.
std::unique_ptr<Kernels> make_processor_kernels(VectorUnit unit);

}  // namespace trainyard
