#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "launch/prepare/launch.h"

// `train` or `resume` as typed on one machine of perhaps several.

namespace trainyard {

struct RunRequest {
  std::optional<std::filesystem::path> recipe;  ///< For `train`, which takes only overrides and consent from `resume`.
  bool resume_if_present = false;
  ResumeRequest resume;
};

/// All that the request means, with the recipe read and paths made absolute. Throws InputError.
Json terms_of(const RunRequest& request);

/// A sentence on the first of `their_terms` that differs from the leader's, if any does. The two have names such as
/// "Node 1" and "node 0".
std::optional<std::string> disagreement(const std::string& they, const Json& their_terms, const std::string& leader,
                                        const Json& leaders_terms);

/// Under --resume-if-present, the run has nothing left to do, and that is no error.
class AlreadyComplete : public std::runtime_error {
 public:
  AlreadyComplete(const std::string& message, std::filesystem::path run)
      : std::runtime_error(message), run_(std::move(run)) {}

  [[nodiscard]] const std::filesystem::path& run() const { return run_; }

 private:
  std::filesystem::path run_;
};

/// Throws InputError or AlreadyComplete.
PreparedRun prepare_run(const RunRequest& request, const Spread& spread, const ProgressSink& progress);

}  // namespace trainyard
