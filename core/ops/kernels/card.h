#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/kernels/kernels.h"

namespace trainyard {

/// The text of element_maths.h and card.cu, and what makes it one for elements of `type`.
const char* card_source();
std::vector<std::string> card_definitions(at::ScalarType type);

/// For tensors of `type` on this process's card. Shapes that they do not suit go to the plain kernels.
std::unique_ptr<Kernels> compile_card_kernels(at::ScalarType type);

}  // namespace trainyard
