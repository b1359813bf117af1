#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/json.h"
#include "data/packing.h"
#include "parallel/executor.h"

// Packed steps on their way to an executor, and their results on the way back.

namespace trainyard {

/// Puts a step's micro-batches on the executor's device. Dropout is off without a `dropout_key`.
std::vector<Batch> make_batches(const PackedStep& packed, const Executor& executor,
                                std::optional<RandomKey> dropout_key = std::nullopt);

/// The same with make_shared_batch().
std::vector<Batch> make_shared_batches(const PackedStep& packed, const Executor& executor);

/// Returns pairs of a sample's index and its value. `values` is empty on all pipeline stages but the last.
Json pair_with_samples(const PackedStep& packed, std::span<const double> values);

/// Returns the log-probability of each sequence's targets, by example. The examples must have equally many sequences.
/// Every rank must make the same call, and gets all the results.
std::vector<std::vector<double>> sequence_log_probs(std::span<const Example> examples, Executor& executor);

}  // namespace trainyard
