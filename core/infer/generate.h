#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "parallel/executor.h"
#include "text/text_format.h"

// Every rank must make the same calls. A prompt has at least one token, and no more than the model has positions.

namespace trainyard {

/// The most likely token, again and again, until one of the text format's stop tokens (which is left out), the limit,
/// or the model's last position. `on_token` sees the reply so far each time it grows.
std::vector<Token> generate_greedy(Executor& executor, const TextFormat& text, std::span<const Token> prompt,
                                   std::int64_t max_new_tokens,
                                   const std::function<void(std::span<const Token>)>& on_token = {});

/// [tokens, vocabulary], computed as in training.
Tensor prompt_logits(Executor& executor, std::span<const Token> prompt);

}  // namespace trainyard
