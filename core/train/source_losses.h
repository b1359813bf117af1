#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "data/packing.h"

namespace trainyard {

struct SourceLoss {
  std::string name;
  double loss = 0;  ///< For each supervised token.
  std::int64_t samples = 0;
  std::int64_t supervised_tokens = 0;
};

/// Sums samples' losses by the source that they came from.
class SourceLosses {
 public:
  /// `dataset` must outlive it.
  explicit SourceLosses(const Dataset& dataset) : dataset_(dataset), sums_(dataset.sources().size()) {}

  /// `sample_losses` are sums over tokens, in the order of the step's micro-batches. A pipeline's earlier stages have
  /// none.
  void add(const PackedStep& step, std::span<const double> sample_losses);

  /// For the other ranks.
  [[nodiscard]] Json sums() const;
  /// From every rank's sums(): the sources that had a sample. Empty where there is only one.
  [[nodiscard]] std::vector<SourceLoss> means(const std::vector<Json>& ranks) const;

 private:
  const Dataset& dataset_;
  std::vector<SourceLoss> sums_;
};

}  // namespace trainyard
