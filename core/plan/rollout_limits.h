#pragma once

#include <cstdint>

#include "plan/plan.h"

// The generation limits of GRPO, whose steps are mostly generation.

namespace trainyard {

/// Returns the most completions that one rank samples in a step.
std::int64_t rollouts_per_rank(const Plan& plan, const Workload& workload);

/// Returns the limits for `sequences` completions at once, which also leave room for any one of the other prompts.
GenerationLimits rollout_limits(const Plan& plan, const Workload& workload, std::int64_t sequences);

/// Sets the limits to objective.decode_batch_size, or else to as many completions as the device's memory allows. What
/// is left keeps sharded weights gathered.
void widen_for_rollouts(Plan& plan, const Recipe& recipe, const Workload& workload);

}  // namespace trainyard
