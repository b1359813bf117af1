#pragma once

#include <cstdint>
#include <span>

#include "text/token.h"

namespace trainyard {

/// The settings mean what transformers' do, and apply in its order: penalty, temperature, top-k, top-p.
struct Sampling {
  double temperature = 0;  ///< 0 takes the likeliest token.
  std::int64_t top_k = 0;  ///< 0 for no limit.
  double top_p = 1;
  double repetition_penalty = 1;
  std::uint64_t seed = 0;
};

struct Choice {
  Token token = 0;
  double probability = 1;  ///< With which it was drawn.
};

/// The token after `sequence`. A draw depends on the seed and the sequence's length alone.
Choice choose_token(std::span<const float> logits, std::span<const Token> sequence, const Sampling& sampling);

}  // namespace trainyard
