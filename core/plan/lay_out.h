#pragma once

#include "plan/plan.h"

namespace trainyard {

/// Sets the plan's costs, stages and chunks from its model, precision and number of data-parallel ranks.
void lay_out(Plan& plan, const ParallelSettings& parallel);

/// Returns a plan in which every tensor is frozen, laid out on the ranks and stages of `parallel` and not sharded.
Plan lay_out_frozen(ModelSpec model, Precision precision, const RankDevice& device, const ParallelSettings& parallel);

}  // namespace trainyard
