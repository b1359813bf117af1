#pragma once

#include "plan/plan.h"

namespace trainyard {

/// Follows the action lists of the first steps with a clock for compute, the link and each direction of copying. It is
/// meant to rank layouts. The plan must have its memory planned.
StepEstimate estimate_step(const Plan& plan, const Workload& workload);

}  // namespace trainyard
