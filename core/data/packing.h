#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace trainyard {

struct PackingLimits {
  std::int64_t ranks = 1;
  std::int64_t samples = 0;  ///< In one micro-batch. 0: no limit.
  std::int64_t tokens = 0;   ///< In one micro-batch, though a longer sample still gets one to itself. 0: no limit.
};

/// A sample whose audio did not decode.
struct FailedSample {
  std::int64_t index = 0;  ///< In the dataset.
  std::string reason;      ///< With its shard and key.
};

/// One rank's part of a step, and the step's totals over all ranks.
struct PackedStep {
  std::vector<MicroBatch> micro_batches;  ///< Equally many on every rank, and at least one. Empty ones come first.
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t supervised_tokens = 0;
  /// This rank's. They are in no micro-batch but still in the totals, since the other ranks do not know of them.
  std::vector<FailedSample> failed;
};

/// One rank's micro-batches, each as its samples' places in the step.
using RankShare = std::vector<std::vector<std::size_t>>;

/// Balances the tokens between ranks, then fills each rank's micro-batches as far as the limits allow, both greedily.
/// Every rank derives the same division without communicating.
std::vector<RankShare> divide_step(const std::vector<std::int64_t>& lengths, const PackingLimits& limits);

/// `rank` is the data-parallel one. Samples in `left_out` keep their slots in the division, but are in no micro-batch
/// and in no total.
PackedStep pack_step(const Dataset& dataset, std::span<const std::int64_t> indices, const PackingLimits& limits,
                     int rank, const std::set<std::int64_t>& left_out = {});

}  // namespace trainyard
