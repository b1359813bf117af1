#include "infer/generate.h"

#include <algorithm>
#include <utility>

#include "base/activity.h"
#include "infer/inference_batch.h"
#include "infer/scheduler.h"

namespace trainyard {
namespace {

bool on_any_rank(bool condition, const Mesh& mesh) {
  if (mesh.control.size() == 1) return condition;
  return std::ranges::count(mesh.control.all_gather_object(condition), Json(true)) > 0;
}

/// Only the last stage has logits, so the other stages of its pipeline take its choices.
std::vector<Choices> from_last_stage(std::vector<Choices> own, const Mesh& mesh) {
  if (mesh.pipeline.size() == 1) return own;
  Json sent = Json::array();
  for (const Choices& choices : own) {
    Json& row = sent.emplace_back(Json::array());
    for (const Choice& choice : choices) row.push_back({choice.token, choice.probability});
  }
  const std::vector<Json> all = mesh.control.all_gather_object(sent);
  std::vector<Choices> received;
  for (const Json& row : all[mesh.control.size() - mesh.data.size() + mesh.data.rank()]) {
    Choices& choices = received.emplace_back();
    for (const Json& choice : row) choices.push_back({choice[0].get<Token>(), choice[1].get<double>()});
  }
  return received;
}

}  // namespace

TextGenerator::TextGenerator(Executor& executor, TextFormat format)
    : executor_(executor), format_(std::move(format)), scheduler_(std::make_unique<Scheduler>(executor, format_)) {}

TextGenerator::~TextGenerator() = default;

void TextGenerator::submit(GenerateRequest request) { scheduler_->submit(std::move(request)); }

bool TextGenerator::step(bool expects_more) {
  const Mesh& mesh = executor_.mesh();
  const GpuSection section(executor_.plan().device.backend.is_gpu);
  DecodingPass pass = scheduler_->next_pass();
  // No rank may leave while another still needs its shards.
  if (!on_any_rank(expects_more || !pass.sequences.empty(), mesh)) {
    executor_.finish_decoding();
    return false;
  }
  Batch batch = inference_batch(executor_, pass.tokens);
  KvCache& cache = scheduler_->cache();
  cache.begin_pass(std::move(pass.sequences));
  batch.kv_cache = &cache;
  const Tensor logits = executor_.decode(batch);
  std::vector<Choices> choices;
  if (logits.defined())
    choices = choose_tokens(executor_, logits.contiguous(), format_.vocabulary_size(), pass.queries);
  scheduler_->advance(from_last_stage(std::move(choices), mesh));
  return true;
}

void TextGenerator::run(const RequestSource& source, const std::function<void()>& after_step) {
  bool has_more = static_cast<bool>(source);
  while (true) {
    while (has_more && scheduler_->has_room()) {
      std::optional<GenerateRequest> request = source();
      has_more = request.has_value();
      if (request) submit(std::move(*request));
    }
    if (!step(has_more)) return;
    if (after_step) after_step();
  }
}

Reply TextGenerator::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  Reply result;
  submit({{prompt.begin(), prompt.end()}, options, [&](Reply reply) { result = std::move(reply); }});
  run();
  return result;
}

GenerateOptions greedy_options(const Decoder& decoder, const TextFormat& format, std::int64_t max_new_tokens) {
  // The end of a turn may not be a single token, so it is also a stop string.
  return {.max_new_tokens = max_new_tokens,
          .context = decoder.max_positions,
          .stop_tokens = format.stop_tokens(),
          .stop_strings = {format.end_of_turn()}};
}

Tensor prompt_logits(Executor& executor, std::span<const Token> prompt) {
  MicroBatch sequence;
  append_sequence(sequence, prompt, 0, std::ssize(prompt));
  return executor.logits(inference_batch(executor, sequence));
}

}  // namespace trainyard
