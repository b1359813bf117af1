#pragma once

#include <string>
#include <vector>

#include "parallel/mesh.h"
#include "plan/plan.h"

// What ranks do between planning a run and loading its model. Every rank must make the same calls.

namespace trainyard {

/// Each rank plans with the memory that is free on its own machine, so all take the most cautious plan. No rank may
/// open its GPU before this, or the others would plan around that rank's context.
void agree_on_plan(Plan& plan, const Group& control);

/// As form_checked_mesh(), and like check_kernels() it throws FinalError if the GPU has no room for this much.
Mesh connect_ranks(const Meeting& meeting, const ParallelSettings& parallel, const Plan& plan);

/// On a GPU, holds the matmuls, the fused kernels and the model's attention to the CPU's results. Returns a notice for
/// each kernel that any rank has to do without. Throws FinalError where nothing can take a kernel's place.
std::vector<std::string> check_kernels(const Plan& plan, const Mesh& mesh);

}  // namespace trainyard
