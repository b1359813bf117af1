#pragma once

#include <cstdint>
#include <optional>

#include "recipe/recipe.h"

namespace trainyard {

/// What a run remembers of its validations, to tell when they have stopped improving.
struct EarlyStopping {
  std::optional<double> best_loss;  ///< At the last improvement.
  std::int64_t validations_since = 0;

  void note(double loss, const EarlyStoppingSettings& settings) {
    if (best_loss && loss >= *best_loss - settings.min_delta) {
      ++validations_since;
    } else {
      *this = {.best_loss = loss};
    }
  }

  [[nodiscard]] bool ends_run(const EarlyStoppingSettings& settings) const {
    return settings.patience > 0 && validations_since >= settings.patience;
  }
};

}  // namespace trainyard
