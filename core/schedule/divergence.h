#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// Detects divergence by comparing recent losses with the initial ones. It is saved in checkpoints, so a resumed run
/// reaches the same verdict as an uninterrupted one.
struct DivergenceDetector {
  std::vector<double> first;   ///< The losses of the first steps, excluding spikes.
  std::vector<double> recent;  ///< The losses of the latest steps.
  std::string divergence;      ///< A message while the loss is far above its initial value, otherwise empty.

  void record_step(std::int64_t step, double loss);
  /// Only the validation loss shows the effect of a run's last update.
  void record_validation(std::int64_t step, double loss);

  [[nodiscard]] bool has_diverged() const { return !divergence.empty(); }
};

}  // namespace trainyard
