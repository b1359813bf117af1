#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainyard {

/// Tells from a run's losses whether it has diverged. Checkpoints keep it, so a resume judges as the unbroken run does.
struct LossWatch {
  std::vector<double> first;   ///< The first steps' losses, less those that had already risen far.
  std::vector<double> recent;  ///< The last steps'.
  std::string divergence;      ///< A sentence, for as long as the loss is far above where it began.

  void note_step(std::int64_t step, double loss);
  /// It alone sees what the last update did.
  void note_validation(std::int64_t step, double loss);

  [[nodiscard]] bool has_diverged() const { return !divergence.empty(); }
};

}  // namespace trainyard
