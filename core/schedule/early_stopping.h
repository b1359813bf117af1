#pragma once

#include <cstdint>
#include <optional>

#include "recipe/recipe.h"

namespace trainyard {

/// The state of early stopping: the best validation loss, and how many validations have failed to improve on it.
struct EarlyStopping {
  std::optional<double> best_loss;
  std::int64_t validations_since = 0;

  void update(double loss, const EarlyStoppingSettings& settings) {
    if (best_loss && loss >= *best_loss - settings.min_delta) {
      ++validations_since;
    } else {
      *this = {.best_loss = loss};
    }
  }

  [[nodiscard]] bool should_stop(const EarlyStoppingSettings& settings) const {
    return settings.patience > 0 && validations_since >= settings.patience;
  }
};

}  // namespace trainyard
