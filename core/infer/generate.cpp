#include "infer/generate.h"

#include <algorithm>
#include <numeric>

#include "base/activity.h"
#include "infer/reply_text.h"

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

Generator::Generator(Executor& executor, TextFormat format)
    : executor_(executor), format_(std::move(format)), cache_(executor.plan().model.decoder().layers) {}

void Generator::keep_shared_beginning(std::span<const Token> prompt) {
  // The last token is computed in any case, for its logits.
  std::int64_t shared = std::ranges::mismatch(cached_, prompt.first(prompt.size() - 1)).in1 - cached_.begin();
  if (shared == std::ssize(cached_)) return;
  // A sliding window has dropped the keys that an earlier token would need.
  const auto has_slid = [&](const KeyValues& layer) {
    return layer.keys.defined() && layer.keys.size(0) < std::ssize(cached_);
  };
  if (std::ranges::any_of(cache_, has_slid)) shared = 0;
  cached_.resize(shared);
  for (KeyValues& layer : cache_) {
    layer = shared == 0 || !layer.keys.defined()
                ? KeyValues{}
                : KeyValues{layer.keys.slice(0, 0, shared), layer.values.slice(0, 0, shared)};
  }
}

std::optional<Choice> Generator::choose_next(std::span<const Token> sequence, const GenerateOptions& options) {
  if (options.is_interrupted && options.is_interrupted()) return std::nullopt;
  const GpuSection section(executor_.plan().device.backend.is_gpu);
  const std::span<const Token> unseen = sequence.subspan(cached_.size());
  Batch batch = sequence_batch(executor_, unseen, std::ssize(cached_), 1);
  batch.caches = {&cache_, 1};
  Tensor logits = executor_.logits(batch);
  cached_.insert(cached_.end(), unseen.begin(), unseen.end());
  Choice choice;
  if (logits.defined()) {
    // A model may have spare rows that stand for no token.
    logits = logits.detach().slice(1, 0, format_.vocabulary_size()).cpu().contiguous();
    choice = choose_token(std::span(logits.const_data_ptr<float>(), logits.numel()), sequence, options.sampling);
  }
  // All follow the last rank's choice: earlier stages have no logits, and ranks that parted ways would hang.
  choice.token = executor_.mesh().control.exchange(choice.token).back();
  return choice;
}

Reply Generator::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  keep_shared_beginning(prompt);
  Reply reply{.cached_tokens = std::ssize(cached_)};
  const auto reaches_stop_string = [&](bool may_grow) {
    SettledText settled = settle_text(format_.decode(reply.ids), options.stop_strings, may_grow);
    if (options.on_text && settled.text.size() > reply.text.size()) {
      options.on_text(std::string_view(settled.text).substr(reply.text.size()));
    }
    reply.text = std::move(settled.text);
    return settled.stopped;
  };
  std::vector<Token> sequence(prompt.begin(), prompt.end());
  const auto extend = [&]() -> std::optional<Ending> {
    if (std::ssize(reply.ids) >= options.max_new_tokens) return Ending::kMaxNewTokens;
    if (std::ssize(sequence) >= options.context) return Ending::kContext;
    const std::optional<Choice> choice = choose_next(sequence, options);
    if (!choice) return Ending::kInterrupted;
    if (std::ranges::count(options.stop_tokens, choice->token) > 0) return Ending::kStop;
    sequence.push_back(choice->token);
    reply.ids.push_back(choice->token);
    reply.probabilities.push_back(choice->probability);
    return reaches_stop_string(/*may_grow=*/true) ? std::optional(Ending::kStop) : std::nullopt;
  };

  std::optional<Ending> ending;
  while (!ending) ending = extend();
  reply.ending = *ending;
  reaches_stop_string(/*may_grow=*/false);
  return reply;
}

Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens) {
  // Where the tokenizer has no token for the end of a turn, only the text shows it.
  return Generator(executor, format)
      .generate(prompt, {.max_new_tokens = max_new_tokens,
                         .context = executor.plan().model.decoder().max_positions,
                         .stop_tokens = format.stop_tokens(),
                         .stop_strings = {format.end_of_turn()}});
}

Tensor prompt_logits(Executor& executor, std::span<const Token> prompt) {
  return executor.logits(sequence_batch(executor, prompt, 0, std::ssize(prompt)));
}

}  // namespace trainyard
