#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parallel/executor.h"
#include "text/text_format.h"

// Every rank must make the same calls. A prompt has at least one token, and no more than the model has positions.

namespace trainyard {

struct Reply {
  std::vector<Token> ids;  ///< All that were chosen but a stop token.
  std::string text;        ///< Without the end of the turn.
};

/// The most likely token, again and again, until the turn ends or the limit or the model's last position is reached.
/// `on_text` gets the text piece by piece.
Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens, const std::function<void(std::string_view)>& on_text = {});

/// The part of a growing reply that is sure to stay: what lies before `end_of_turn`, or before a start of it at the
/// end.
std::string_view settled_text(std::string_view text, std::string_view end_of_turn);

/// [tokens, vocabulary], computed as in training.
Tensor prompt_logits(Executor& executor, std::span<const Token> prompt);

}  // namespace trainyard
