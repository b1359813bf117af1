#pragma once

#include "plan/plan.h"

namespace trainyard {

/// Estimates the step time by simulating the first steps' action lists on four streams: compute, communication and a
/// copy stream in each direction. It adds the passes of the reference and the teacher, and GRPO's
/// generation. It is meant for ranking layouts. `plan.memory` must be set.
StepEstimate estimate_step(const Plan& plan, const Workload& workload);

}  // namespace trainyard
