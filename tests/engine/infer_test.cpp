#include <QTest>
#include <array>
#include <cmath>

#include "base/random.h"
#include "infer/reply_text.h"
#include "infer/sampling.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "text/unicode.h"

using namespace trainyard;

class InferTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void streamingHoldsBackPartialStopStringsAndCharacters() {
    const std::vector<std::string> stops = {"<end>", "", "€!"};
    const auto growing = [&](std::string_view bytes) { return settle_text(bytes, stops, true).text; };
    QCOMPARE(growing("a < b"), "a < b");
    QCOMPARE(growing("a < b<en"), "a < b");
    QCOMPARE(growing("a<end>b<"), "a");
    QCOMPARE(growing("a€"), "a");
    QCOMPARE(growing("a\xF0\x9F\x9A"), "a");
    QCOMPARE(growing("a🚂"), "a🚂");
    QCOMPARE(settle_text("a<en", stops, false).text, "a<en");
    QCOMPARE(settle_text("a\xF0\x9F\x9A", stops, false).text, "a\uFFFD");
    QVERIFY(settle_text("a€!<end>", stops, true).stopped);
    QVERIFY(!settle_text("a€", stops, true).stopped);
  }

  void streamedTextIsNeverRetracted() {
    const std::vector<std::string> stops = {"abab", "b€a"};
    constexpr std::string_view kBytes = "ab\xE2\x82\xAC\xF0\x9F\x9A\xE0\xED\xC3\xFF";
    for (std::int64_t trial = 0; trial < 500; ++trial) {
      std::string bytes;
      SettledText shown;
      for (std::int64_t i = 0; i < 30 && !shown.stopped; ++i) {
        bytes += kBytes[RandomKey(trial).with(i).bits() % kBytes.size()];
        SettledText next = settle_text(bytes, stops, true);
        QVERIFY(text::is_utf8(next.text));
        QVERIFY(next.text.starts_with(shown.text));
        QVERIFY(settle_text(bytes, stops, false).text.starts_with(next.text));
        shown = std::move(next);
      }
    }
  }

  void textThatGrowsEqualsTextDecodedWhole() {
    testing::Scratch scratch;
    // As in Llama 2: byte fallback, and the text's first space is stripped.
    const std::filesystem::path tokenizer = scratch.write("tokenizer.json", R"({
      "added_tokens": [{"id": 9, "content": "</s>", "special": true}],
      "model": {"type": "BPE", "merges": [], "byte_fallback": true, "vocab":
        {"▁": 0, "▁a": 1, "b": 2, "ab": 3, "<0xE2>": 4, "<0x82>": 5, "<0xAC>": 6, "<0xF0>": 7, "▁▁": 8, "</s>": 9}},
      "decoder": {"type": "Sequence", "decoders": [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})");
    scratch.write("tokenizer_config.json", R"({"eos_token": "</s>"})");
    const TextFormat format = TextFormat::load(tokenizer.parent_path(), "chatml");
    const std::vector<std::string> stops = {"bab a", "€"};
    int stopped = 0;
    for (std::int64_t trial = 0; trial < 500; ++trial) {
      ReplyText reply(format, stops);
      std::vector<Token> tokens;
      bool stops_here = false;
      while (!stops_here && tokens.size() < 60) {
        // The ids from 10 have no text.
        tokens.push_back(static_cast<Token>(RandomKey(trial).with(std::ssize(tokens)).bits() % 14));
        stops_here = reply.append(tokens.back());
        const SettledText whole = settle_text(format.decode(tokens), stops, true);
        QCOMPARE(reply.text(), whole.text);
        QCOMPARE(stops_here, whole.stopped);
      }
      reply.finish();
      QCOMPARE(reply.text(), settle_text(format.decode(tokens), stops, false).text);
      stopped += stops_here ? 1 : 0;
    }
    QVERIFY(stopped > 0);
  }

  void samplingMatchesTheProbabilities() {
    const std::array logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
    // Top-p drops the first.
    const std::array expected = {0.0, 4.0 / 9, 2.0 / 9, 3.0 / 9};
    constexpr std::uint64_t kDraws = 20'000;
    std::array<double, 4> frequencies{};
    for (std::uint64_t draw = 0; draw < kDraws; ++draw) {
      const std::vector<Token> sequence(draw % 100);
      const Choice choice = choose_token(logits, sequence, {.temperature = 1, .top_p = 0.8, .seed = draw / 100});
      QVERIFY(std::abs(choice.probability - expected.at(choice.token)) < 1e-6);
      frequencies.at(choice.token) += 1.0 / kDraws;
    }
    // Four standard deviations.
    for (std::size_t token = 0; token < 4; ++token)
      QVERIFY(std::abs(frequencies.at(token) - expected.at(token)) < 0.014);
  }

  void extremeSamplingSettingsAreGreedy() {
    const std::array logits = {1.0F, 3.0F, 2.9F};
    for (const Sampling& sampling : {Sampling{.temperature = 1e-300}, Sampling{.temperature = 100, .top_k = 1},
                                     Sampling{.temperature = 1, .top_p = 0}}) {
      const Choice choice = choose_token(logits, {}, sampling);
      QCOMPARE(choice.token, 1);
      QCOMPARE(choice.probability, 1.0);
    }
  }
};

TRAINYARD_TEST(InferTest)
#include "infer_test.moc"
