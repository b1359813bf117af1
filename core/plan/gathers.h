#pragma once

#include "plan/actions.h"

namespace trainyard {

/// Inserts the ZeRO 3 all-gathers and releases that `work` needs. A chunk is prefetched one block action ahead, and
/// stays cached for its next use while `cache_bytes` allows. Otherwise the chunk whose next use is farthest away is
/// evicted.
Actions with_gathers(Actions work, const Plan& plan, const OffloadPlan& offload_plan);

}  // namespace trainyard
