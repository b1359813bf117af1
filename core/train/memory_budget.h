#pragma once

#include <cstdint>

#include "base/json.h"
#include "job/job.h"
#include "parallel/executor.h"

// How much device memory a rank's chunks may take, and how much the rank used. Every rank must make the same calls.

namespace trainyard {

/// On the CPU, touches the memory that the steps are sure to need, so that they do not pay for page faults.
void prefault_planned_memory(const Job& job, const Mesh& mesh);

/// The budget to load the model with. `parallel.placement: auto` starts with as little on the device as possible.
std::int64_t initial_budget(const Plan& plan, const Mesh& mesh);

/// For `parallel.placement: auto`: moves chunks into the device memory that the step just taken left free.
void place_chunks_after_step(const Job& job, const PackedStep& packed, Executor& executor);

/// Each rank's peak memory so far beside the plan's estimate, by rank.
Json memory_report(Executor& executor, std::int64_t snapshot_bytes);

}  // namespace trainyard
