#include "infer/generate.h"

#include <algorithm>

#include "base/activity.h"
#include "infer/inference_batch.h"
#include "infer/reply_text.h"

namespace trainyard {
namespace {

Batch sequence_batch(const Executor& executor, std::span<const Token> tokens, std::int64_t first_position,
                     std::int64_t logit_rows) {
  MicroBatch sequence;
  append_sequence(sequence, std::vector<std::int64_t>(tokens.begin(), tokens.end()), first_position, logit_rows);
  return inference_batch(executor, sequence);
}

}  // namespace

TextGenerator::TextGenerator(Executor& executor, TextFormat format)
    : executor_(executor), format_(std::move(format)), kv_cache_(executor.plan().model.decoder().num_layers) {}

void TextGenerator::trim_cache_to_shared_prefix(std::span<const Token> prompt) {
  // The last token is always recomputed, because its logits are needed.
  std::int64_t shared = std::ranges::mismatch(cached_ids_, prompt.first(prompt.size() - 1)).in1 - cached_ids_.begin();
  if (shared == std::ssize(cached_ids_)) return;
  // A sliding window has dropped the keys that an earlier token would need.
  const auto has_dropped_keys = [&](const LayerKvCache& layer) {
    return layer.keys.defined() && layer.keys.size(0) < std::ssize(cached_ids_);
  };
  if (std::ranges::any_of(kv_cache_, has_dropped_keys)) shared = 0;
  cached_ids_.resize(shared);
  for (LayerKvCache& layer : kv_cache_) {
    layer = shared == 0 || !layer.keys.defined()
                ? LayerKvCache{}
                : LayerKvCache{layer.keys.slice(0, 0, shared), layer.values.slice(0, 0, shared)};
  }
}

std::optional<Choice> TextGenerator::next_token(std::span<const Token> sequence, const GenerateOptions& options) {
  if (options.is_interrupted && options.is_interrupted()) return std::nullopt;
  const GpuSection section(executor_.plan().device.backend.is_gpu);
  const std::span<const Token> uncached = sequence.subspan(cached_ids_.size());
  Batch batch = sequence_batch(executor_, uncached, std::ssize(cached_ids_), 1);
  batch.caches = {&kv_cache_, 1};
  Tensor logits = executor_.logits(batch);
  cached_ids_.insert(cached_ids_.end(), uncached.begin(), uncached.end());
  Choice choice;
  if (logits.defined()) {
    // The embedding may be padded beyond the tokenizer's vocabulary.
    logits = logits.detach().slice(1, 0, format_.vocabulary_size()).cpu().contiguous();
    choice = choose_token(std::span(logits.const_data_ptr<float>(), logits.numel()), sequence, options.sampling);
  }
  // Every rank uses the last rank's token: earlier stages have no logits, and ranks that disagreed would deadlock.
  choice.token = executor_.mesh().control.all_gather_object(choice.token).back();
  return choice;
}

Reply TextGenerator::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  trim_cache_to_shared_prefix(prompt);
  Reply reply{.cached_tokens = std::ssize(cached_ids_)};
  const auto reaches_stop_string = [&](bool may_grow) {
    SettledText settled = settle_text(format_.decode(reply.ids), options.stop_strings, may_grow);
    if (options.on_text && settled.text.size() > reply.text.size()) {
      options.on_text(std::string_view(settled.text).substr(reply.text.size()));
    }
    reply.text = std::move(settled.text);
    return settled.stopped;
  };
  std::vector<Token> sequence(prompt.begin(), prompt.end());
  const auto extend = [&]() -> std::optional<FinishReason> {
    if (std::ssize(reply.ids) >= options.max_new_tokens) return FinishReason::kMaxNewTokens;
    if (std::ssize(sequence) >= options.context) return FinishReason::kContext;
    const std::optional<Choice> choice = next_token(sequence, options);
    if (!choice) return FinishReason::kInterrupted;
    if (std::ranges::count(options.stop_tokens, choice->token) > 0) return FinishReason::kStop;
    sequence.push_back(choice->token);
    reply.ids.push_back(choice->token);
    reply.probabilities.push_back(choice->probability);
    return reaches_stop_string(/*may_grow=*/true) ? std::optional(FinishReason::kStop) : std::nullopt;
  };

  std::optional<FinishReason> finish_reason;
  while (!finish_reason) finish_reason = extend();
  reply.finish_reason = *finish_reason;
  reaches_stop_string(/*may_grow=*/false);
  return reply;
}

Reply generate_greedy(Executor& executor, const TextFormat& format, std::span<const Token> prompt,
                      std::int64_t max_new_tokens) {
  // The end of a turn may not be a single token, so it is also a stop string.
  return TextGenerator(executor, format)
      .generate(prompt, {.max_new_tokens = max_new_tokens,
                         .context = executor.plan().model.decoder().max_positions,
                         .stop_tokens = format.stop_tokens(),
                         .stop_strings = {format.end_of_turn()}});
}

Tensor prompt_logits(Executor& executor, std::span<const Token> prompt) {
  return executor.logits(sequence_batch(executor, prompt, 0, std::ssize(prompt)));
}

}  // namespace trainyard
