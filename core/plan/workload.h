#pragma once

#include <cstdint>
#include <vector>

#include "data/packing.h"
#include "recipe/choices.h"

namespace trainyard {

/// The size of a sample or a micro-batch.
struct Load {
  std::int64_t rows = 0;
  std::int64_t loss_rows = 0;
  std::int64_t frames = 0;  ///< An audio encoder's.
  std::int64_t samples = 1;
  double squared_lengths = 0;  ///< Of a micro-batch's samples, summed. Attention's time grows with it.
};

/// What a plan needs to know of the data.
struct Workload {
  std::int64_t steps = 0;
  std::vector<std::vector<Load>> first_steps;  ///< Their samples: of every step, unless the run is long.
  Load longest;                                ///< Of all samples.
  bool has_second_epoch = false;
  std::int64_t held_bytes = 0;  ///< Of the data that each rank keeps in memory.

  static Workload of(const Dataset& samples, const Recipe& recipe);

  [[nodiscard]] std::int64_t longest_sample() const { return longest.rows; }
  [[nodiscard]] std::int64_t mean_sample() const;

  /// The first micro-batches of the step and rank in which `in_flight` of them hold the most rows.
  [[nodiscard]] std::vector<Load> heaviest_loads(const PackingLimits& limits, std::size_t in_flight) const;
  /// The micro-batches of one of the first steps, in order, each as the largest that any rank has.
  [[nodiscard]] std::vector<Load> loads_of_step(std::size_t step, const PackingLimits& limits) const;
};

}  // namespace trainyard
