#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/dataset.h"
#include "data/position.h"
#include "recipe/choices.h"

namespace trainyard {

struct StepSamples {
  std::vector<std::int64_t> indices;  ///< Dataset indices of the global batch.
  Position after;                     ///< The position after the step and its optimizer update.
  bool ends_epoch = false;
};

/// Returns how many samples each source contributes to an epoch under data.weights. They add up to the dataset's size.
std::vector<std::int64_t> epoch_shares(const std::vector<Source>& sources, const std::vector<double>& weights);

/// The sampler: chooses the samples of each step. The order depends only on the sources' sizes and weights, the seed
/// and the epoch. For sharded data it shuffles the shards, and then the samples within each window.
class SampleOrder {
 public:
  SampleOrder(std::int64_t samples, const Recipe& recipe);
  SampleOrder(const Dataset& dataset, const Recipe& recipe);

  /// Returns the step after `position`, without replaying earlier steps. Returns nothing when the run is complete.
  [[nodiscard]] std::optional<StepSamples> next(const Position& position) const;

  /// Returns the run's last step when continuing from `position`, or 0 if the recipe allows no step.
  [[nodiscard]] std::int64_t last_step(const Position& position = {}) const;

 private:
  [[nodiscard]] std::int64_t steps_left_in_epoch(std::int64_t samples_used) const;
  /// Returns the sample for a slot of the epoch. The slots are divided among the sources by their shares.
  [[nodiscard]] std::int64_t sample_in(std::int64_t slot, std::int64_t epoch) const;
  /// Returns the samples at positions [begin, end) of an epoch that is shuffled by shard.
  [[nodiscard]] std::vector<std::int64_t> samples_by_shard(std::int64_t begin, std::int64_t end,
                                                           std::int64_t epoch) const;

  std::vector<Source> sources_;
  std::vector<std::int64_t> shares_;      ///< Empty without weights.
  std::vector<std::int64_t> shard_ends_;  ///< Empty without shards.
  std::int64_t window_;
  std::int64_t samples_;
  std::int64_t batch_size_;
  std::int64_t epochs_;
  std::int64_t max_steps_;
  std::int64_t seed_;
  bool shuffle_;
  bool drop_last_;
};

}  // namespace trainyard
