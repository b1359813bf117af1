#pragma once

#include <string>
#include <vector>

#include "parallel/mesh.h"
#include "parallel/rendezvous.h"
#include "plan/plan.h"

// What ranks do between planning a run and loading its model. Every rank must make the same calls.

namespace trainyard {

/// Each rank plans with the memory that is free on its own machine, so all take the most cautious plan. No rank may
/// open its GPU before this, or the others would plan around that rank's context.
void agree_on_plan(Plan& plan, const Group& control);

/// Calls init_checked_mesh(). Throws FinalError if the GPU is out of memory already, as check_kernels() does.
Mesh connect_ranks(const Rendezvous& rendezvous, const ParallelSettings& parallel, const Plan& plan);

/// On a GPU, self-tests the matmuls, the fused kernels and the model's attention against the CPU. Returns a notice for
/// each kernel that any rank replaces by its reference implementation. Throws FinalError if there is no replacement.
std::vector<std::string> check_kernels(const Plan& plan, const Mesh& mesh);

}  // namespace trainyard
