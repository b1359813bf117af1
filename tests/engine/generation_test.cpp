#include <QTest>
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "device/memory.h"
#include "infer/cache_slots.h"
#include "infer/generate.h"
#include "loaded_model.h"
#include "plan/generation.h"
#include "support/registry.h"

using namespace trainyard;
using testing::LoadedModel;

namespace {

std::vector<Token> random_tokens(std::int64_t seed, std::int64_t count, std::vector<Token> tokens = {}) {
  for (std::int64_t i = 0; i < count; ++i) tokens.push_back(static_cast<Token>(RandomKey(seed).with(i).bits() % 256));
  return tokens;
}

GenerateOptions sampled(std::int64_t sample, std::int64_t max_new_tokens) {
  return {.max_new_tokens = max_new_tokens, .context = 1024, .sampling = {.temperature = 0.3, .sample = sample}};
}

/// Greedy, sampled and beam requests of many lengths, some of which begin alike.
std::vector<GenerateRequest> mixed_requests() {
  std::vector<GenerateRequest> requests;
  for (std::int64_t i = 0; i < 18; ++i) {
    const std::vector<Token> prefix = random_tokens(i % 2, i % 3 * 20);
    GenerateOptions options = sampled(i, i * 5 % 11);
    if (i % 4 == 1) options.sampling.temperature = 0;
    if (i % 5 == 2) options.beams = 3;
    requests.push_back({random_tokens(100 + i, 1 + i * i % 47, prefix), options});
  }
  return requests;
}

std::vector<Reply> replies_to(std::vector<GenerateRequest> requests, LoadedModel& model) {
  std::vector<Reply> replies(requests.size());
  std::size_t next = 0;
  TextGenerator(model.executor, model.model.source.text()).run([&]() -> std::optional<GenerateRequest> {
    if (next == requests.size()) return std::nullopt;
    requests[next].on_finish = [&result = replies[next]](Reply reply) { result = std::move(reply); };
    return std::move(requests[next++]);
  });
  return replies;
}

/// Compares a reply with the logits of one pass that has no KV cache.
bool follows_uncached_logits(const GenerateRequest& request, const Reply& reply, LoadedModel& model) {
  std::vector<Token> tokens = request.prompt;
  tokens.insert(tokens.end(), reply.ids.begin(), reply.ids.end());
  const Tensor logits = prompt_logits(model.executor, tokens);
  for (std::int64_t i = 0; i < std::ssize(reply.ids); ++i) {
    const std::int64_t length = std::ssize(request.prompt) + i;
    const Tensor row = logits[length - 1].contiguous();
    const std::span scores(row.const_data_ptr<float>(), model.model.source.text().vocabulary_size());
    const Choice expected = request.options.beams > 1
                                ? Choice{reply.ids[i], row.softmax(0)[reply.ids[i]].item<double>()}
                                : choose_token(scores, std::span(tokens).first(length), request.options.sampling);
    if (expected.token != reply.ids[i] || std::abs(reply.probabilities[i] / expected.probability - 1) > 2e-5)
      return false;
  }
  return std::ssize(reply.ids) == request.options.max_new_tokens;
}

}  // namespace

class GenerationTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void repliesDependOnNeitherTheBatchNorTheCache() {
    for (const char* source : {"preset:tiny-llama", "preset:tiny-mistral", "preset:tiny-gpt2", "preset:tiny-qwen3.5",
                               "preset:tiny-gemma4"}) {
      LoadedModel model(source);
      const std::vector<GenerateRequest> requests = mixed_requests();
      const std::vector<Reply> together = replies_to(requests, model);
      for (const GenerationLimits limits : {GenerationLimits{1, 1000, 7}, {5, 300, 16}, {64, 700, 64}}) {
        model.plan.generation = limits;
        for (std::size_t i = 0; const Reply& reply : replies_to(requests, model)) {
          QVERIFY(follows_uncached_logits(requests[i], reply, model));
          QCOMPARE(reply.ids, together[i++].ids);
        }
      }
    }
  }

  void aSharedPromptIsComputedOnce() {
    LoadedModel model("preset:tiny-llama");
    const std::vector<Token> prompt = random_tokens(1, 600);
    const std::vector<Reply> replies = replies_to({{prompt, sampled(0, 8)},
                                                   {prompt, sampled(1, 8)},
                                                   {prompt, sampled(0, 8)},
                                                   {random_tokens(2, 5, random_tokens(1, 100)), sampled(0, 8)}},
                                                  model);
    QCOMPARE(replies[0].cached_tokens, 0);
    QCOMPARE(replies[1].cached_tokens, 599);
    QCOMPARE(replies[2].cached_tokens, 599);
    QCOMPARE(replies[3].cached_tokens, 100);
    QVERIFY(replies[0].ids != replies[1].ids);
    QCOMPARE(replies[0].ids, replies[2].ids);
  }

  void aRecurrentStateIsReusedOnlyWhole() {
    LoadedModel model("preset:tiny-qwen3.5");
    TextGenerator generator(model.executor, model.model.source.text());
    const GenerateRequest first{random_tokens(1, 70), sampled(0, 6)};
    std::vector<Token> chat = first.prompt;
    std::ranges::copy(generator.generate(first.prompt, first.options).ids, std::back_inserter(chat));

    // The first continues in the slot, and the second in a copy of it, after the cache has grown. The third leaves the
    // chat just before its end, and the last would have to rewind by one token for its logits.
    std::vector<GenerateRequest> requests = {{random_tokens(2, 90, chat), sampled(1, 4)},
                                             {random_tokens(3, 1, chat), sampled(2, 4)},
                                             {random_tokens(4, 9, {chat.begin(), chat.end() - 2}), sampled(3, 4)},
                                             {{chat.begin(), chat.end() - 1}, sampled(4, 4)}};
    std::vector<Reply> replies(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      requests[i].on_finish = [&result = replies[i]](Reply reply) { result = std::move(reply); };
      generator.submit(requests[i]);
    }
    generator.run();
    for (std::size_t i = 0; i < requests.size(); ++i) {
      QCOMPARE(replies[i].cached_tokens, i < 2 ? 75 : 0);
      QVERIFY(follows_uncached_logits(requests[i], replies[i], model));
    }
  }

  void aShortenedSlotForgetsItsRecurrentState() {
    LoadedModel model("preset:tiny-qwen3.5");
    model.plan.generation = {4, 120, 64};
    CacheSlots slots(model.executor);
    slots.reserve(1, 100);
    Slot& slot = *slots.acquire({});
    slot.tokens = random_tokens(1, 100);
    slot.is_busy = false;
    QCOMPARE(slots.cached_length(random_tokens(1, 110)), 100);
    slots.reserve(4, 30);
    QCOMPARE(slots.cached_length(random_tokens(1, 110)), 0);
  }

  void recurrentStatesLimitTheBatch() {
    LoadedModel model("preset:tiny-qwen3.5");
    // Four heads of 16 by 16, and three tokens of 128 channels.
    constexpr std::int64_t kStateBytes = std::int64_t{4} * (4 * 16 * 16 + 3 * 128);
    model.plan.generation = {.sequences = 5};
    QCOMPARE(kv_cache_bytes(model.plan), 5 * kStateBytes);

    std::get<DecoderSpec>(model.plan.model.net).layers.front().cache.state_elements = 1 << 25;
    fill_memory_with_generation(model.plan);
    QVERIFY(model.plan.generation.sequences > 1 && model.plan.generation.sequences < 16);
    QVERIFY(generation_memory(model.plan, 0).total() <= model.plan.device.target_bytes());
  }

  void aFinishedSequenceIsReplacedWhileOthersContinue() {
    LoadedModel model("preset:tiny-llama");
    model.plan.generation.sequences = 2;
    TextGenerator generator(model.executor, model.model.source.text());
    std::vector<std::int64_t> finished;
    for (const std::int64_t length : {12, 3, 4, 2}) {
      generator.submit({random_tokens(length, 5), sampled(0, length),
                        [&](const Reply& reply) { finished.push_back(std::ssize(reply.ids)); }});
    }
    int passes = 0;
    while (generator.step()) ++passes;
    QCOMPARE(finished, (std::vector<std::int64_t>{3, 4, 2, 12}));
    QCOMPARE(passes, 12);
  }

  void anInterruptionEndsOnlyItsOwnRequest() {
    LoadedModel model("preset:tiny-llama");
    model.plan.generation.sequences = 2;
    std::vector<GenerateRequest> requests(4, {random_tokens(1, 5), sampled(0, 10)});
    requests[0].options.is_interrupted = [] { return true; };
    requests[1].options.is_interrupted = [polls = 0]() mutable { return ++polls > 3; };
    const std::vector<Reply> replies = replies_to(requests, model);
    QVERIFY(replies[0].finish_reason == FinishReason::kInterrupted && replies[0].ids.empty());
    QVERIFY(replies[1].finish_reason == FinishReason::kInterrupted);
    QVERIFY(!replies[1].ids.empty() && replies[1].ids.size() <= 3);
    QVERIFY(std::ranges::equal(replies[1].ids, std::span(replies[3].ids).first(replies[1].ids.size())));
    QCOMPARE(replies[3].ids.size(), 10U);
  }

  void aReplyEndsWithTheContextOrTheCache() {
    LoadedModel gpt2("preset:tiny-gpt2");
    const TextFormat& text = gpt2.model.source.text();
    const GenerateOptions options = greedy_options(gpt2.plan.model.decoder(), text, 50);
    QCOMPARE(TextGenerator(gpt2.executor, text).generate(std::vector<Token>(1021, 'a'), options).ids.size(), 3U);

    gpt2.plan.generation.cache_tokens = 20;
    TextGenerator generator(gpt2.executor, text);
    QVERIFY_THROWS_EXCEPTION(TypedError, generator.generate(std::vector<Token>(20, 'a'), options));
    const Reply reply = generator.generate(std::vector<Token>(16, 'a'), options);
    QVERIFY(reply.finish_reason == FinishReason::kContext && reply.ids.size() == 4);
  }

  void aBatchSizeOnlyLowersTheLimit() {
    LoadedModel model("preset:tiny-llama");
    for (const auto& [asked, expected] : {std::pair(3, 3), {4096, 64}}) {
      fill_memory_with_generation(model.plan, asked);
      QCOMPARE(model.plan.generation.sequences, expected);
    }
  }

  void memoryStaysWithinTheEstimate() {
    count_host_tensors();
    for (const char* source : {"preset:tiny-llama", "preset:tiny-qwen3.5", "preset:tiny-gemma4"}) {
      LoadedModel model(source);
      model.plan.generation = {8, 4000, 32};
      std::vector<GenerateRequest> requests;
      requests.reserve(20);
      for (std::int64_t i = 0; i < 20; ++i) requests.push_back({random_tokens(i, 100 + 30 * i), sampled(i, 3)});
      reset_peak_memory(at::kCPU);
      const std::int64_t before = peak_tensor_bytes(at::kCPU);
      replies_to(requests, model);
      const std::int64_t used = peak_tensor_bytes(at::kCPU) - before;
      const GenerationMemory estimate = generation_memory(model.plan, 0);
      QVERIFY2(used >= estimate.kv_cache && used <= estimate.total(),
               qPrintable(QString("%1: %2 of %3").arg(source).arg(used).arg(estimate.total())));
    }
  }
};

TRAINYARD_TEST(GenerationTest)
#include "generation_test.moc"
