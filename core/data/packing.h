#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/dataset.h"

namespace trainyard {

/// Samples laid end to end with no padding. It may hold none.
struct MicroBatch {
  std::vector<std::int64_t> samples;    ///< Their indices in the dataset.
  std::vector<std::int64_t> lengths;    ///< One a sample.
  std::vector<std::int64_t> ids;        ///< One a token.
  std::vector<std::int64_t> positions;  ///< One a token, from 0 in each sample.

  // One entry for each supervised token, in order.
  std::vector<std::int64_t> loss_rows;     ///< The token whose output predicts it.
  std::vector<std::int64_t> targets;       ///< Its id.
  std::vector<std::int64_t> loss_samples;  ///< Its sample, as an index into `samples`.
};

struct PackingLimits {
  std::int64_t ranks = 1;
  std::int64_t samples = 0;  ///< In one micro-batch. 0: no limit.
  std::int64_t tokens = 0;   ///< In one micro-batch, though a longer sample still gets one to itself. 0: no limit.
};

/// One rank's part of a step, and the step's totals over all ranks.
struct PackedStep {
  std::vector<MicroBatch> micro_batches;  ///< Equally many on every rank, and at least one.
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t supervised_tokens = 0;
};

/// Balances the tokens between ranks, then fills each rank's micro-batches as far as the limits allow, both greedily.
/// Every rank derives the same division without communicating.
PackedStep pack_step(const Dataset& dataset, std::span<const std::int64_t> indices, const PackingLimits& limits,
                     int rank);

}  // namespace trainyard
