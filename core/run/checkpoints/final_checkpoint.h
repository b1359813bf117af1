#pragma once

#include <optional>

#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// Returns the step at which the run stopped early, if it did. Its result is then its best checkpoint, since the last
/// ones are by definition worse, and otherwise its latest.
inline std::optional<std::int64_t> early_stop_of(const Recipe& run) {
  const std::vector<Checkpoint> all = list_checkpoints(run.output);
  if (all.empty() || !all.back().early_stopping.should_stop(run.train.early_stopping)) return std::nullopt;
  return all.back().position.step;
}

}  // namespace trainyard
