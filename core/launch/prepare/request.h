#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "launch/prepare/resume.h"

// A `train` or `resume` command as typed on one machine, and the check that several machines got the same command.

namespace trainyard {

struct RunRequest {
  /// Set for `train`, which uses only `overrides` and `allow_changed_inputs` of `resume`.
  std::optional<std::filesystem::path> recipe;
  bool resume_if_present = false;
  ResumeRequest resume;
};

/// Returns the request as JSON that machines can compare, with the recipe read and paths made absolute. Throws
/// InputError.
Json resolve_request(const RunRequest& request);

/// Compares two resolved requests, and describes the first difference, if any. `name` and `leader` are labels such as
/// "Node 1" and "node 0".
std::optional<std::string> find_request_mismatch(const std::string& name, const Json& request,
                                                 const std::string& leader, const Json& leader_request);

/// Thrown when --resume-if-present finds that the run has no steps left. The command then exits successfully.
class AlreadyComplete : public std::runtime_error {
 public:
  AlreadyComplete(const std::string& message, std::filesystem::path run)
      : std::runtime_error(message), run_(std::move(run)) {}

  [[nodiscard]] const std::filesystem::path& run() const { return run_; }

 private:
  std::filesystem::path run_;
};

/// Throws InputError or AlreadyComplete.
PreparedRun prepare_run(const RunRequest& request, const LaunchOptions& launch, const ProgressSink& progress);

}  // namespace trainyard
