#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/dataset.h"
#include "data/position.h"
#include "recipe/choices.h"

namespace trainyard {

struct StepSamples {
  std::vector<std::int64_t> indices;  ///< Into the dataset, over all ranks.
  Position after;                     ///< Where the run stands once the step is done and its update applied.
  bool ends_epoch = false;
};

/// How many of an epoch's samples each source gives under data.weights. Together they are as many as all sources have.
std::vector<std::int64_t> epoch_shares(const std::vector<Source>& sources, const std::vector<double>& weights);

/// Which samples each step takes. It depends on the sources' sizes and weights, the seed and the epoch, and on nothing
/// else. Where the samples lie in shards, those are shuffled, and then each window of samples.
class SampleOrder {
 public:
  SampleOrder(std::int64_t samples, const Recipe& recipe);
  SampleOrder(const Dataset& dataset, const Recipe& recipe);

  /// The step after `position`, found without replaying earlier ones. Empty when the run is complete.
  [[nodiscard]] std::optional<StepSamples> next(const Position& position) const;

  /// The number of the run's last step, given that it stands at `position`. 0 if the recipe allows no step.
  [[nodiscard]] std::int64_t last_step(const Position& position = {}) const;

 private:
  [[nodiscard]] std::int64_t steps_left_in_epoch(std::int64_t samples_used) const;
  /// The sample in one of an epoch's slots, which the sources divide by their shares.
  [[nodiscard]] std::int64_t sample_in(std::int64_t slot, std::int64_t epoch) const;
  /// The samples at the places from `begin` to `end` of an epoch that is shuffled by shard.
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
