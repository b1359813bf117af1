#pragma once

#include <c10/core/Device.h>

// All that the engine knows of the simulated GPUs of `./dev sim`, which announce themselves by a symbol.

namespace trainyard {

bool is_simulated(c10::Device device);

/// False only on a simulated GPU that follows shapes alone. Weights are then neither read nor saved, and no self-test
/// compares anything.
bool holds_values(c10::Device device);

}  // namespace trainyard
