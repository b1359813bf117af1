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

// Autoregressive text generation. Every rank must make the same calls. A prompt must have at least one token, and fit
// the model's context.

namespace trainyard {

struct GenerateOptions {
  std::int64_t max_new_tokens = 0;
  std::int64_t context = 0;  ///< Max tokens of prompt plus reply. At most the model's max positions.
  Sampling sampling;
  std::vector<Token> stop_tokens;
  std::vector<std::string> stop_strings;
  /// Optional. Receives the reply's text as it is generated.
  std::function<void(std::string_view)> on_text;
  /// Optional. Polled before each forward pass.
  std::function<bool()> is_interrupted;
};

enum class FinishReason : std::uint8_t { kStop, kMaxNewTokens, kContext, kInterrupted };

struct Reply {
  std::vector<Token> ids;             ///< The generated tokens, without the stop token.
  std::vector<double> probabilities;  ///< The sampling probability of each token.
  std::string text;                   ///< Valid UTF-8, without the stop string.
  FinishReason finish_reason = FinishReason::kStop;
  std::int64_t cached_tokens = 0;  ///< Prompt tokens that were already in the KV cache.
};

/// Generates from one prompt at a time. The KV cache is kept between calls, and reused for a shared prefix.
class TextGenerator {
 public:
  /// `executor` must outlive the generator.
  TextGenerator(Executor& executor, TextFormat format);

  [[nodiscard]] const TextFormat& format() const { return format_; }

  Reply generate(std::span<const Token> prompt, const GenerateOptions& options);

 private:
  void trim_cache_to_shared_prefix(std::span<const Token> prompt);
  /// Returns nothing if interrupted.
  std::optional<Choice> next_token(std::span<const Token> sequence, const GenerateOptions& options);

  Executor& executor_;
  TextFormat format_;
  KvCache kv_cache_;
  std::vector<Token> cached_ids_;
};

/// Decodes greedily until the end of the turn, `max_new_tokens` or the end of the context.
Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens);

/// Returns [tokens, vocabulary], computed without a KV cache as in training.
Tensor prompt_logits(Executor& executor, std::span<const Token> prompt);

}  // namespace trainyard
