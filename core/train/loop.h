#pragma once

#include <atomic>

#include "job/job.h"
#include "parallel/mesh.h"

namespace trainyard {

/// The training loop. Runs the job in job.recipe.output, from its latest checkpoint if it has one, until it finishes or
/// is told to stop. Setting `interrupted` on any rank saves and stops the run. Every rank must call it.
void train(const Job& job, const Mesh& mesh, const std::atomic<bool>& interrupted);

}  // namespace trainyard
