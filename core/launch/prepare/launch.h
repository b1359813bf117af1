#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/progress.h"
#include "launch/prepare/launch_options.h"
#include "recipe/recipe.h"
#include "run/records.h"
#include "run/run_lock.h"

// Prepares a new run folder for its ranks. Every check comes before the first write, so an InputError leaves the disk
// unchanged. Only the export of another run's checkpoint is written earlier, and an error removes it again.

namespace trainyard {

/// The planner's figures that are still needed after the launch, by the queue and by out-of-memory restarts.
struct PlanSummary {
  std::int64_t micro_batch_tokens = 0;  ///< In the largest micro-batch.
  std::int64_t longest_sample = 0;
  std::int64_t host_bytes = 0;  ///< Summed over all ranks.
  std::int64_t recomputed_layers = 0;
};

/// A run whose state is `starting`, before any rank exists.
struct PreparedRun {
  Recipe recipe;  ///< Resolved. `output` is the run folder.
  RunLock lock;
  RunStatus status;
  std::vector<std::string> notices;
  PlanSummary plan;
};

PreparedRun prepare_new_run(Recipe recipe, const LaunchOptions& launch, const ProgressSink& progress);

}  // namespace trainyard
