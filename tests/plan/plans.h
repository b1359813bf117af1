#pragma once

#include <map>
#include <utility>

#include "plan/plan.h"
#include "plan/residence.h"

namespace trainyard::testing {

/// A plan of random shape, layout, placement and chunk size.
Plan random_plan(int seed);

/// For a budget between the least and enough for everything.
Residence random_residence(const Plan& plan, std::size_t stage, int seed);

ModelSpec llama2_7b();

/// One step of eight samples of 512 tokens.
Workload small_workload(std::int64_t device_bytes);

/// In bf16, on cards.
Plan llama2_7b_plan(const ParallelSettings& parallel);

/// Each tensor's chunk and its range there.
std::map<TensorId, std::pair<std::size_t, Range>> places_in(const Plan& plan);

}  // namespace trainyard::testing
