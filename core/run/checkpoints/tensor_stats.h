#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// Statistics of one trained parameter. Non-finite elements are counted in `non_finite` and otherwise ignored.
struct TensorSummary {
  static constexpr std::size_t kBins = 40;

  std::string name;
  std::vector<std::int64_t> shape;
  std::string dtype;
  double norm = 0;  ///< L2.
  double lowest = 0;
  double highest = 0;
  std::int64_t non_finite = 0;
  /// Equal-width bins from `lowest` to `highest`. If the two are equal, the middle bin holds every element.
  std::array<std::int64_t, kBins> histogram{};
};

/// Summarises the checkpoint's weights in model order, streaming the pieces of all ranks. Throws InputError if they do
/// not match the run's model.
std::vector<TensorSummary> summarise_tensors(const std::filesystem::path& run, const Checkpoint& checkpoint,
                                             const ProgressSink& progress);

}  // namespace trainyard
