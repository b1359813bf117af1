#include "infer/generate.h"

#include <algorithm>
#include <numeric>

namespace trainyard {
namespace {

/// One sample whose tokens start at `first_position`, asking for logits at its last `rows` tokens.
Batch sequence_batch(const Executor& executor, std::span<const Token> tokens, std::int64_t first_position,
                     std::int64_t rows) {
  MicroBatch sequence{.samples = {0},
                      .lengths = {std::ssize(tokens)},
                      .ids = {tokens.begin(), tokens.end()},
                      .positions = std::vector<std::int64_t>(tokens.size()),
                      .loss_rows = std::vector<std::int64_t>(rows)};
  std::iota(sequence.positions.begin(), sequence.positions.end(), first_position);
  std::iota(sequence.loss_rows.begin(), sequence.loss_rows.end(), std::ssize(tokens) - rows);
  return make_batch(sequence, executor.plan(), executor.mesh().device, std::nullopt);
}

}  // namespace

std::vector<Token> generate_greedy(Executor& executor, const TextFormat& text, std::span<const Token> prompt,
                                   std::int64_t max_new_tokens,
                                   const std::function<void(std::span<const Token>)>& on_token) {
  const Decoder& decoder = executor.plan().model.decoder;
  const std::vector<Token> stops = text.stop_tokens();
  const std::int64_t limit = std::min(max_new_tokens, decoder.max_positions - std::ssize(prompt));
  KeyValueCache cache(decoder.layers);
  std::vector<Token> reply;
  while (std::ssize(reply) < limit) {
    const auto unseen = reply.empty() ? prompt : std::span<const Token>(reply).last(1);
    Batch batch = sequence_batch(executor, unseen, std::ssize(prompt) + std::ssize(reply) - std::ssize(unseen), 1);
    batch.cache = &cache;
    // A model may have spare rows that stand for no token.
    const Tensor logits = executor.logits(batch).slice(1, 0, text.vocabulary_size());
    const auto token = logits.argmax().item<Token>();
    if (std::ranges::find(stops, token) != stops.end()) break;
    reply.push_back(token);
    if (on_token) on_token(reply);
  }
  return reply;
}

Tensor prompt_logits(Executor& executor, std::span<const Token> prompt) {
  return executor.logits(sequence_batch(executor, prompt, 0, std::ssize(prompt)));
}

}  // namespace trainyard
