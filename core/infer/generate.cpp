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

/// The last rank's choice, which all follow: earlier stages have no logits, and ranks that parted ways would hang.
Token likeliest_token(Executor& executor, const Batch& batch, std::int64_t vocabulary) {
  const Tensor logits = executor.logits(batch);
  // A model may have spare rows that stand for no token.
  const Token own = logits.defined() ? logits.slice(1, 0, vocabulary).argmax().item<Token>() : 0;
  return executor.mesh().control.exchange(own).back();
}

}  // namespace

std::string_view settled_text(std::string_view text, std::string_view end_of_turn) {
  for (std::size_t start = 0; start < text.size() && !end_of_turn.empty(); ++start) {
    if (end_of_turn.starts_with(text.substr(start, end_of_turn.size()))) return text.substr(0, start);
  }
  return text;
}

Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens, const std::function<void(std::string_view)>& on_text) {
  const Decoder& decoder = executor.plan().model.decoder();
  const std::vector<Token> stops = format.stop_tokens();
  // Where the tokenizer has no token for the end of a turn, only the text shows it.
  const std::string end_of_turn = format.end_of_turn();
  const std::int64_t limit = std::min(max_new_tokens, decoder.max_positions - std::ssize(prompt));
  KeyValueCache cache(decoder.layers);
  Reply reply;
  const auto extend_text = [&](std::string_view whole) {
    if (on_text && whole.size() > reply.text.size()) on_text(whole.substr(reply.text.size()));
    reply.text = whole;
  };

  while (std::ssize(reply.ids) < limit) {
    const auto unseen = reply.ids.empty() ? prompt : std::span<const Token>(reply.ids).last(1);
    Batch batch = sequence_batch(executor, unseen, std::ssize(prompt) + std::ssize(reply.ids) - std::ssize(unseen), 1);
    batch.cache = &cache;
    const Token token = likeliest_token(executor, batch, format.vocabulary_size());
    if (std::ranges::find(stops, token) != stops.end()) break;
    reply.ids.push_back(token);
    const std::string text = format.decode(reply.ids);
    extend_text(settled_text(text, end_of_turn));
    if (!end_of_turn.empty() && text.find(end_of_turn) != std::string::npos) return reply;
  }
  extend_text(format.decode(reply.ids));
  return reply;
}

Tensor prompt_logits(Executor& executor, std::span<const Token> prompt) {
  return executor.logits(sequence_batch(executor, prompt, 0, std::ssize(prompt)));
}

}  // namespace trainyard
