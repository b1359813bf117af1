#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/progress.h"
#include "run/checkpoints/checkpoints.h"

namespace trainyard {

/// One trained parameter. All but `non_finite` describe its finite elements.
struct TensorSummary {
  static constexpr std::size_t kBins = 40;

  std::string name;
  std::vector<std::int64_t> shape;
  std::string dtype;
  double norm = 0;  ///< Euclidean.
  double lowest = 0;
  double highest = 0;
  std::int64_t non_finite = 0;
  /// Equal bins from `lowest` to `highest`. Where those are the same, the middle one has every element.
  std::array<std::int64_t, kBins> histogram{};
};

/// The checkpoint's weights in the model's order, joined from all ranks' pieces and read a megabyte at a time. Throws
/// InputError if they are not those of the run's model.
std::vector<TensorSummary> summarise_tensors(const std::filesystem::path& run, const Checkpoint& checkpoint,
                                             const ProgressSink& progress);

}  // namespace trainyard
