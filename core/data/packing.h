#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

// Divides a step's global batch among data-parallel ranks and packs it into micro-batches without padding.

namespace trainyard {

struct PackingLimits {
  std::int64_t ranks = 1;
  std::int64_t samples = 0;  ///< Per micro-batch. 0 means no limit.
  std::int64_t tokens = 0;   ///< Per micro-batch; a longer sample gets its own. 0 means no limit.
};

/// A sample that failed to decode.
struct FailedSample {
  std::int64_t index = 0;  ///< In the dataset.
  std::string reason;      ///< Names the shard and the key.
};

/// One rank's part of a step, and the step's totals over all ranks.
struct PackedStep {
  std::vector<MicroBatch> micro_batches;  ///< The same number (at least one) on every rank. Empty ones come first.
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t supervised_tokens = 0;
  /// This rank's failed samples. They are in no micro-batch but still count in the totals, since other ranks do not
  /// know of them.
  std::vector<FailedSample> failed;
};

/// One rank's micro-batches, each as its samples' positions in the global batch.
using RankShare = std::vector<std::vector<std::size_t>>;

/// Greedily balances tokens across ranks, then fills each rank's micro-batches up to the limits. Every rank computes
/// the same division without communicating.
std::vector<RankShare> divide_step(const std::vector<std::int64_t>& lengths, const PackingLimits& limits);

/// `rank` is the data-parallel rank. Samples in `left_out` still take part in the division, but appear in no
/// micro-batch or total.
PackedStep pack_step(const Dataset& dataset, std::span<const std::int64_t> indices, const PackingLimits& limits,
                     int rank, const std::set<std::int64_t>& left_out = {});

/// The same for examples. Neighbours with one index, which share a prompt, stay together as far as the token limit
/// allows. `places` receives the position in `examples` of each of this rank's samples, in batch order.
PackedStep pack_examples(std::span<const Example> examples, const PackingLimits& limits, int rank,
                         std::vector<std::size_t>* places = nullptr);

}  // namespace trainyard
