#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer/sampling.h"
#include "parallel/executor.h"
#include "text/chat/text_format.h"

// Every rank must make the same calls. A prompt has at least one token, and no more than the model has positions.

namespace trainyard {

struct GenerateOptions {
  std::int64_t max_new_tokens = 0;
  std::int64_t context = 0;  ///< The most tokens of prompt and reply together; no more than the model has positions.
  Sampling sampling;
  std::vector<Token> stop_tokens;
  std::vector<std::string> stop_strings;
  /// Gets the reply's text piece by piece. May be empty.
  std::function<void(std::string_view)> on_text;
  /// Asked before each pass through the model. May be empty.
  std::function<bool()> is_interrupted;
};

enum class Ending : std::uint8_t { kStop, kMaxNewTokens, kContext, kInterrupted };

struct Reply {
  std::vector<Token> ids;             ///< All that were chosen but a stop token.
  std::vector<double> probabilities;  ///< With which each was drawn.
  std::string text;                   ///< Valid UTF-8, without the stop string.
  Ending ending = Ending::kStop;
  std::int64_t cached_tokens = 0;  ///< Of the prompt, which did not have to be computed again.
};

/// Continues prompts. It keeps the keys and values of the last sequence for the beginning that the next one shares.
class Generator {
 public:
  /// `executor` must outlive it.
  Generator(Executor& executor, TextFormat format);

  [[nodiscard]] const TextFormat& format() const { return format_; }

  Reply generate(std::span<const Token> prompt, const GenerateOptions& options);

 private:
  void keep_shared_beginning(std::span<const Token> prompt);
  /// Empty if interrupted.
  std::optional<Choice> choose_next(std::span<const Token> sequence, const GenerateOptions& options);

  Executor& executor_;
  TextFormat format_;
  KeyValueCache cache_;
  std::vector<Token> cached_;
};

/// The most likely token, again and again, until the turn ends or the limit or the model's last position is reached.
Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens);

/// [tokens, vocabulary], computed as in training.
Tensor prompt_logits(Executor& executor, std::span<const Token> prompt);

}  // namespace trainyard
