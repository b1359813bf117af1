#pragma once

#include <cstdint>
#include <span>

#include "text/token.h"

namespace trainyard {

/// Sampling parameters as in transformers, applied in the same order: repetition penalty, temperature, top-k, top-p.
struct Sampling {
  double temperature = 0;  ///< 0 is greedy decoding.
  std::int64_t top_k = 0;  ///< 0 for no limit.
  double top_p = 1;
  double repetition_penalty = 1;
  // With a token's position, these decide its random number.
  std::uint64_t seed = 0;
  std::int64_t step = 0;
  std::int64_t sample = 0;

  /// Whether the choice is the argmax of the logits as they are.
  [[nodiscard]] bool is_argmax() const { return temperature == 0 && repetition_penalty == 1; }
  /// Whether the choice is drawn from the softmax of the logits, with only the temperature applied.
  [[nodiscard]] bool is_softmax() const {
    return temperature > 0 && top_k == 0 && top_p >= 1 && repetition_penalty == 1;
  }
  /// The uniform random number for the token at this position.
  [[nodiscard]] double uniform(std::int64_t position) const;
};

struct Choice {
  Token token = 0;
  double probability = 1;  ///< The probability with which the token was sampled.
};

/// Samples the token that follows `sequence`.
Choice choose_token(std::span<const float> logits, std::span<const Token> sequence, const Sampling& sampling);

}  // namespace trainyard
