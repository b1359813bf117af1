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
  std::int64_t frames = 0;  ///< Audio encoder frames.
  std::int64_t samples = 1;
  double squared_lengths = 0;  ///< The sum of squared sample lengths, which attention time scales with.
};

/// The prompts or clips that a run generates from at each validation.
struct GenerationLoad {
  std::int64_t prompts = 0;
  std::int64_t longest_prompt = 0;
  std::int64_t max_new_tokens = 0;
};

/// What the planner needs to know about the data.
struct Workload {
  std::int64_t steps = 0;
  std::vector<std::vector<Load>> first_steps;  ///< The samples of each step; only the first steps in a long run.
  Load longest;                                ///< Over the whole dataset.
  bool has_second_epoch = false;
  std::int64_t held_bytes = 0;  ///< Host memory for the data, per rank.
  GenerationLoad generation;

  static Workload of(const Dataset& samples, const Recipe& recipe);

  [[nodiscard]] std::int64_t longest_sample() const { return longest.rows; }
  [[nodiscard]] std::int64_t mean_sample() const;

  /// Returns the largest micro-batches of the step and rank for which `in_flight` micro-batches hold the most rows.
  [[nodiscard]] std::vector<Load> heaviest_loads(const PackingLimits& limits, std::size_t in_flight) const;
  /// Returns one step's micro-batches in order, each as large as the largest across ranks.
  [[nodiscard]] std::vector<Load> loads_of_step(std::size_t step, const PackingLimits& limits) const;
};

}  // namespace trainyard
