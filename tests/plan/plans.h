#pragma once

#include <map>
#include <utility>

#include "plan/offload.h"
#include "plan/plan.h"
#include "system/hardware.h"

// Plans, models and mock hardware for the planner's tests.

namespace trainyard::testing {

/// A plan of random shape, layout, placement and chunk size.
Plan random_plan(int seed);

/// Uses a random budget between the minimum and enough for everything.
OffloadPlan random_offload_plan(const Plan& plan, std::size_t stage, int seed);

ModelSpec llama2_7b();

/// One step of eight samples of 512 tokens.
Workload small_workload();

constexpr std::int64_t kGigabyte = 1'000'000'000;

/// With the speeds of an RTX 4090.
Gpu gpu_of(std::int64_t gigabytes, int capability = 89);
Hardware machine_of(int gpus, std::int64_t gpu_gigabytes, std::int64_t host_gigabytes = 500);

/// In bf16, on GPUs of 80 GB, with no recomputation.
Plan llama2_7b_plan(const ParallelSettings& parallel);

/// Each tensor's chunk and its range there.
std::map<TensorId, std::pair<std::size_t, Range>> places_in(const Plan& plan);

}  // namespace trainyard::testing
