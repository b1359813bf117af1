#pragma once

#include <cstdint>
#include <vector>

#include "plan/offload.h"

namespace trainyard {

struct MemoryForecast {
  MemoryEstimate peak;
  std::int64_t working_bytes = 0;  ///< The peak of all that is not a chunk.
};

/// Follows the action list of a step whose micro-batches have these sizes, and counts the tensors that are alive.
MemoryForecast estimate_memory(const Plan& plan, const Residence& residence, const std::vector<Load>& loads);

/// By stage, for a step whose heaviest micro-batches have these sizes.
std::vector<StageMemory> plan_memory(const Plan& plan, const ParallelSettings& parallel,
                                     const std::vector<Load>& loads);

/// The bytes that chunks may take on a stage's device, beside `working_bytes` of other tensors.
std::int64_t budget_beside(std::int64_t working_bytes, const Plan& plan, std::size_t stage,
                           const ParallelSettings& parallel);

/// What a rank holds on the host besides its tensors.
std::int64_t runtime_bytes(const Plan& plan);

/// Gives each rank a copy to write checkpoints from, if the host has room beside the plan's memory. The last save
/// needs none, since no step waits for it.
void plan_snapshots(Plan& plan, bool saves_before_end);

}  // namespace trainyard
