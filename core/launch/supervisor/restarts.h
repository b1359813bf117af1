#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/prepare/launch.h"
#include "launch/ranks/failure_cause.h"
#include "recipe/choices.h"

namespace trainyard {

/// Decides whether a run whose ranks have failed restarts from its last checkpoint, and prepares its folder for the
/// restart.
class Restarts {
 public:
  /// `recipe` is the run's recipe at launch.
  Restarts(const Recipe& recipe, const PlanSummary& plan)
      : run_(recipe.output), limit_(recipe.train.max_restarts), plan_(plan) {}

  /// Returns whether to restart. If not, it may append advice to the message in `cause`. The caller holds the run's
  /// lock, and all ranks have exited.
  bool attempt(FailureCause& cause);

 private:
  /// Changes the recipe to use less memory, and returns a sentence on the change. Returns nothing if no option is left.
  std::optional<std::string> lower_memory(std::int64_t step);

  std::filesystem::path run_;
  std::int64_t limit_;
  PlanSummary plan_;
  std::int64_t restart_count_ = 0;
};

}  // namespace trainyard
