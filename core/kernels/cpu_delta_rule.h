#pragma once

#include <memory>

#include "kernels/delta_rule.h"
#include "system/cpu_features.h"

namespace trainyard {

/// Fused kernels. Each key head of each sample goes to one thread, so no result depends on the number of threads, and
/// a sample's output and input gradient do not depend on the other samples.
std::unique_ptr<DeltaRuleKernels> make_cpu_delta_rule(VectorUnit unit);

}  // namespace trainyard
