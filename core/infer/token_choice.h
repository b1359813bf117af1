#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "infer/sampling.h"
#include "parallel/executor.h"

namespace trainyard {

/// What a sequence needs from its row of logits.
struct TokenQuery {
  std::span<const Token> sequence;
  Sampling sampling;
  std::int64_t alternatives = 0;  ///< Above 0, asks for that many of the most likely tokens instead of one sample.
};

using Choices = std::vector<Choice>;

/// Answers one query per row of contiguous `logits`, with tokens below `vocabulary_size`. On a GPU it waits for the
/// device once, and copies only the rows that are sampled or penalised to the host.
std::vector<Choices> choose_tokens(const Executor& executor, const Tensor& logits, std::int64_t vocabulary_size,
                                   std::span<const TokenQuery> queries);

}  // namespace trainyard
