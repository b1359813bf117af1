#pragma once

#include <cstdint>
#include <vector>

#include "plan/offload.h"

// Estimates peak memory without allocating any tensor.

namespace trainyard {

struct MemoryForecast {
  MemoryEstimate peak;
  std::int64_t working_bytes = 0;  ///< A step's peak of everything except chunks.
};

/// Simulates the action list of a step with micro-batches of these sizes, and counts the live tensors. The peak
/// is that of generation if it is higher.
MemoryForecast estimate_memory(const Plan& plan, const OffloadPlan& offload_plan, const std::vector<Load>& loads);

/// Returns each stage's memory for a step whose largest micro-batches have these sizes.
std::vector<StageMemory> plan_memory(const Plan& plan, const ParallelSettings& parallel,
                                     const std::vector<Load>& loads);

/// Returns the device memory that a stage's chunks may use, given `working_bytes` of other tensors in a step.
std::int64_t chunk_budget(std::int64_t working_bytes, const Plan& plan, std::size_t stage,
                          const ParallelSettings& parallel);

/// Returns a rank's host memory other than tensors: libraries, tokenizer and data.
std::int64_t runtime_bytes(const Plan& plan);

/// Returns what a process needs besides its chunks and its teacher's when its other tensors take `working_bytes`.
std::int64_t with_overhead(std::int64_t working_bytes, const Plan& plan);

/// Enables snapshots for background checkpointing if the host has enough memory. The final save needs no snapshot,
/// since no step waits for it.
void plan_snapshots(Plan& plan, bool saves_before_end);

}  // namespace trainyard
