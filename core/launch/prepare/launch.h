#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/progress.h"
#include "launch/prepare/launcher.h"
#include "recipe/recipe.h"
#include "run/records.h"
#include "run/run_lock.h"

// From a recipe or an earlier run to a folder that is ready for its ranks. Every check comes before the first change,
// so an InputError leaves the disk as it was.

namespace trainyard {

/// What the planner found that outlasts the launch.
struct RunNeeds {
  std::int64_t micro_batch_tokens = 0;  ///< In the heaviest.
  std::int64_t longest_sample = 0;
  std::int64_t host_bytes = 0;  ///< Of all ranks.
  std::int64_t recomputed_layers = 0;
};

/// A run that is `starting` and has no rank yet.
struct PreparedRun {
  Recipe recipe;  ///< Resolved. `output` is the run folder.
  RunLock lock;
  RunStatus status;
  std::vector<std::string> notices;
  RunNeeds needs;
};

PreparedRun prepare_new_run(Recipe recipe, const Spread& spread, const ProgressSink& progress);

struct ResumeRequest {
  std::filesystem::path run;
  std::string from = "latest";
  std::optional<std::filesystem::path> into;
  std::vector<std::string> overrides;
  bool allow_changed_inputs = false;
};

/// The run has reached the end that its recipe sets.
class NothingLeft : public InputError {
 public:
  using InputError::InputError;
};

/// Goes on in place from the latest checkpoint. From an earlier one, one of a live run, or `into` another folder,
/// it makes a branch.
PreparedRun prepare_resume(const ResumeRequest& request, const Spread& spread, const ProgressSink& progress);

/// The request that takes the run at recipe.output on under `recipe`, whose `auto` values accept what the run has.
/// So do the defaults of the keys that it leaves out, for which `states` is false.
ResumeRequest resume_request_for(const Recipe& asked, const std::function<bool(const std::string&)>& states);

}  // namespace trainyard
