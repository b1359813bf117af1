#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/prepare/launch.h"
#include "launch/ranks/failure_cause.h"
#include "recipe/choices.h"

namespace trainyard {

/// Decides whether a run whose ranks have failed goes on from its last checkpoint, and readies its folder for that.
class Restarts {
 public:
  /// `recipe` is the run's as it was launched.
  Restarts(const Recipe& recipe, const RunNeeds& needs)
      : run_(recipe.output), limit_(recipe.train.max_restarts), needs_(needs) {}

  /// The caller holds the run's lock, and no rank is left. If it says no, `cause` may have gained advice.
  bool attempt(Cause& cause);

 private:
  /// Says what it did. Empty if the micro-batch cannot be smaller.
  std::optional<std::string> lower_memory(std::int64_t step);

  std::filesystem::path run_;
  std::int64_t limit_;
  RunNeeds needs_;
  std::int64_t made_ = 0;
};

}  // namespace trainyard
