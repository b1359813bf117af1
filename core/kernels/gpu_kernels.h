#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/kernels.h"

namespace trainyard {

/// The text of element_maths.h and GPU.cu, and what makes it one for elements of `type`.
const char* gpu_source();
std::vector<std::string> gpu_definitions(at::ScalarType type);

/// For tensors of `type` on this process's GPU. Shapes that they do not suit go to the plain kernels.
std::unique_ptr<Kernels> compile_gpu_kernels(at::ScalarType type);

}  // namespace trainyard
