#pragma once

#include <cstdint>
#include <span>

#include "data/samples.h"
#include "parallel/executor.h"
#include "text/token.h"

// Building the batches that are passed to Executor::logits() and Executor::decode().

namespace trainyard {

/// Appends a sequence that starts at `first_position`, and requests the logits of its last `logit_rows` tokens.
inline void append_sequence(MicroBatch& batch, std::span<const Token> ids, std::int64_t first_position,
                            std::int64_t logit_rows = 1) {
  batch.samples.push_back(std::ssize(batch.samples));
  batch.lengths.push_back(std::ssize(ids));
  batch.ids.insert(batch.ids.end(), ids.begin(), ids.end());
  for (std::int64_t i = 0; i < std::ssize(ids); ++i) batch.positions.push_back(first_position + i);
  for (std::int64_t back = logit_rows; back > 0; --back) batch.loss_rows.push_back(std::ssize(batch.ids) - back);
}

/// Copies the micro-batch to the executor's device, with dropout off.
inline Batch inference_batch(const Executor& executor, const MicroBatch& batch) {
  return make_batch(batch, executor.plan().model, executor.plan().precision, executor.mesh().device, std::nullopt);
}

}  // namespace trainyard
