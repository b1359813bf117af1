#pragma once

#include <vector>

#include "base/json.h"
#include "data/packing.h"
#include "metrics/metrics.h"
#include "parallel/executor.h"

namespace trainyard {

/// Adds up one rank's terms of an objective, in total and by data source, and averages them over all ranks.
class ScoreSums {
 public:
  /// `dataset` and `objective` must outlive it.
  ScoreSums(const Dataset& dataset, const Objective& objective)
      : dataset_(dataset), objective_(objective), sources_(dataset.sources().size()) {}

  void add(const PackedStep& step, const Score& score, double denominator);

  /// This rank's sums, as a JSON object for the other ranks.
  [[nodiscard]] Json to_json() const;

  /// Makes a row with the loss, the metrics and the counts from every rank's to_json().
  [[nodiscard]] MetricsRow mean_over(const std::vector<Json>& ranks) const;

 private:
  [[nodiscard]] std::vector<SourceLoss> source_means(const std::vector<Json>& ranks) const;

  const Dataset& dataset_;
  const Objective& objective_;
  double loss_ = 0;
  MetricSums metrics_;
  std::vector<SourceLoss> sources_;  ///< Their losses are sums.

  // Over all ranks.
  std::int64_t samples_ = 0;
  std::int64_t tokens_ = 0;
  double denominator_ = 0;
};

/// Sums one field over the ranks. Unlike a maximum, a sum keeps one rank's NaN, so all ranks see an overflow together.
double sum_over_ranks(const std::vector<Json>& ranks, const char* key);

}  // namespace trainyard
