#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/prepare/launch.h"

// Prepares an existing run for its ranks, in place or as a branch. As in launch.h, an InputError changes nothing on
// disk.

namespace trainyard {

struct ResumeRequest {
  std::filesystem::path run;
  std::string from = "latest";
  std::optional<std::filesystem::path> into;
  std::vector<std::string> overrides;
  bool allow_changed_inputs = false;
};

/// The run has reached the end that its recipe sets.
class NoStepsLeft : public InputError {
 public:
  using InputError::InputError;
};

/// Resumes in place from the latest checkpoint. Creates a branch instead if the checkpoint is an earlier one, the run
/// is live, or `into` is set.
PreparedRun prepare_resume(const ResumeRequest& request, const LaunchOptions& launch, const ProgressSink& progress);

/// Builds the request that resumes the run at requested.output with the recipe `requested`, for --resume-if-present.
/// The run keeps its own value of a setting that is `auto` in the recipe, or for which `is_explicit` is false.
ResumeRequest resume_request_for(const Recipe& requested, const std::function<bool(const std::string&)>& is_explicit);

}  // namespace trainyard
