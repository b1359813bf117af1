#pragma once

#include <cstdint>

#include "job/job.h"
#include "parallel/mesh.h"

// The engine's two halves of `trainyard verify`. Both work in job.recipe.output, a scratch folder.

namespace trainyard {

/// Trains until `steps` steps have had a gradient to compare, and writes each one's weights and gradients as a
/// checkpoint. Every rank must call it.
void record_steps(const Job& job, const Mesh& mesh, std::int64_t steps);

/// On one rank: repeats each recorded step and writes the result (diagnostics/verify_result.h). It starts each from
/// the recorded weights, since two trainings would drift apart as Adam turns rounding noise into whole steps.
void compare_steps(const Job& job, const Mesh& mesh);

}  // namespace trainyard
