#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "infer/sampling.h"
#include "parallel/executor.h"
#include "text/chat/text_format.h"

// Batched autoregressive generation.

namespace trainyard {

struct GenerateOptions {
  std::int64_t max_new_tokens = 0;
  std::int64_t context = 0;  ///< Max tokens of prompt plus reply. At most the model's max positions.
  Sampling sampling;
  /// More than one selects beam search, which ignores `sampling` and gives its text only at the end.
  std::int64_t beams = 1;
  std::vector<Token> stop_tokens;
  std::vector<std::string> stop_strings;
  /// Optional. Receives the reply's text as it is generated.
  std::function<void(std::string_view)> on_text;
  /// Optional. Polled before each forward pass. Returning true cancels the request, which keeps its text so far.
  std::function<bool()> is_interrupted;
};

enum class FinishReason : std::uint8_t { kStop, kMaxNewTokens, kContext, kInterrupted };

struct Reply {
  std::vector<Token> ids;             ///< The generated tokens, without the stop token.
  std::vector<double> probabilities;  ///< The sampling probability of each token.
  std::string text;                   ///< Valid UTF-8, without the stop string.
  FinishReason finish_reason = FinishReason::kStop;
  std::int64_t cached_tokens = 0;   ///< Prompt tokens that were already in the KV cache.
  std::optional<Token> stop_token;  ///< The one that ended it, if any.
};

struct GenerateRequest {
  std::vector<Token> prompt;
  GenerateOptions options;
  /// Called once, from step(), as soon as the reply is complete.
  std::function<void(Reply)> on_finish;

  // A speech model's clip, whose placeholder tokens begin the prompt.
  std::vector<float> features;
  std::int64_t feature_rows = 0;
};

/// Returns the next request, or nothing at the end.
using RequestSource = std::function<std::optional<GenerateRequest>()>;

class Scheduler;

/// Decodes many requests at once with continuous batching, within the plan's GenerationLimits. The KV cache is kept
/// between requests, so a prefix that they share is computed once.
///
/// All ranks must call step() together. The stages of a pipeline must submit and interrupt the same requests, and
/// each of them gets the replies. Data-parallel ranks submit their own requests, or none.
class TextGenerator {
 public:
  /// `executor` must outlive the generator, and its weights must not change. Between a submit() and the step() that
  /// returns false, it may do nothing else.
  TextGenerator(Executor& executor, TextFormat format);
  TextGenerator(const TextGenerator&) = delete;
  TextGenerator& operator=(const TextGenerator&) = delete;
  ~TextGenerator();

  [[nodiscard]] const TextFormat& format() const { return format_; }

  /// Queues a request. Its prompt must have at least one token, all in the model's vocabulary. Throws TypedError if the
  /// KV cache cannot hold the prompt. If it cannot hold the longest reply, that ends as if the context were full.
  void submit(GenerateRequest request);
  /// Runs one forward pass. Returns false once no rank has a request left.
  bool step() { return step(/*expects_more=*/false); }

  /// Steps until all requests are finished. It reads at most one batch of requests ahead from `source`. All ranks call
  /// `after_step` together.
  void run(const RequestSource& source = {}, const std::function<void()>& after_step = {});
  /// Submits one request and runs it.
  Reply generate(std::span<const Token> prompt, const GenerateOptions& options);

 private:
  bool step(bool expects_more);

  Executor& executor_;
  TextFormat format_;
  std::unique_ptr<Scheduler> scheduler_;
};

/// Greedy decoding until the end of the turn, `max_new_tokens` or the end of the model's context.
GenerateOptions greedy_options(const Decoder& decoder, const TextFormat& format, std::int64_t max_new_tokens);

/// Returns [tokens, vocabulary], computed without a KV cache as in training.
Tensor prompt_logits(Executor& executor, std::span<const Token> prompt);

}  // namespace trainyard
