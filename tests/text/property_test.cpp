#include <QTest>
#include <algorithm>
#include <array>
#include <random>

#include "base/files.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "text/chat/chat_template.h"
#include "text/chat/text_format.h"
#include "text/tokenizer/base64.h"
#include "text/tokenizer/tokenizer_files.h"

namespace trainyard::text {
namespace {

using testing::input_error_of;
using testing::Scratch;

class Random {
 public:
  explicit Random(unsigned seed) : generator_(seed) {}

  std::size_t below(std::size_t count) { return generator_() % count; }

  std::string text(std::size_t max_parts) {
    constexpr std::array kParts = {"a",  "b", "ab", " ",  "  ", "\n",         "1",
                                   "'s", "é", "中", "👍", "<|", "<|im_end|>", "x\n"};
    std::string made;
    for (std::size_t parts = below(max_parts + 1); parts > 0; --parts) made += kParts.at(below(kParts.size()));
    return made;
  }

  /// Overwrites, removes or repeats a few bytes.
  std::string damage(std::string bytes) {
    const std::size_t at = below(bytes.size());
    const std::size_t kind = below(3);
    if (kind == 0) return bytes.replace(at, 1, 1, bytes[below(bytes.size())]);
    return kind == 1 ? bytes.erase(at, 1 + below(8))
                     : bytes.insert(at, bytes.substr(below(bytes.size()), 1 + below(8)));
  }

 private:
  std::mt19937 generator_;
};

/// A qwen.tiktoken.
std::string ranks() {
  std::string lines;
  int rank = 0;
  const auto add = [&](const std::string& token) { lines += to_base64(token) + " " + std::to_string(rank++) + "\n"; };
  for (int byte = 0; byte < 256; ++byte) add(std::string(1, static_cast<char>(byte)));
  for (const char* token : {"ab", "  ", "aa", " a", "abab", "é", "\xE4\xB8", "中", "    ", "\n\n", "aaaa"}) add(token);
  return lines;
}

TextFormat load_ranks(const std::string& content) {
  Scratch scratch;
  scratch.write("qwen.tiktoken", content);
  return TextFormat::load(scratch.path(), "auto");
}

Json message(const char* role, const std::string& content) { return {{"role", role}, {"content", content}}; }

std::string filtered(const std::string& content, const std::string& filter) {
  if (filter == "string") return content;
  QString text = QString::fromStdString(content);
  return (filter == "trim" ? text.trimmed() : text.replace("a", "AA")).toStdString();
}

/// Property tests over random texts, chats and corrupted files. The seeds are fixed.
class TextPropertyTest : public QObject {
  Q_OBJECT
 private slots:
  void base64RoundTrips() {
    Random random(1);
    for (std::string bytes; bytes.size() < 200; bytes += static_cast<char>(random.below(256))) {
      QCOMPARE(to_base64(bytes), QByteArray::fromStdString(bytes).toBase64().toStdString());
      QCOMPARE(from_base64(to_base64(bytes)), bytes);
    }
  }

  void invalidBase64IsRejected() {
    for (const char* text : {"YQ", "YQ=", "Y===", "====", "Y=Q=", "YQ==YQ==", "YW!j", "    YWJj", "YWJj\n\n\n\n"})
      QVERIFY2(!from_base64(text), text);
  }

  void textRoundTripsAndItsIdsDoNotDependOnEarlierTexts() {
    const TextFormat used = load_ranks(ranks());
    Random random(2);
    for (int i = 0; i < 5000; ++i) {
      const std::string text = random.text(40);
      const std::vector<Token> ids = used.encode(text, false);
      QCOMPARE(used.decode(ids), text);
      if (i % 100 == 0) QCOMPARE(load_ranks(ranks()).encode(text, false), ids);
    }
  }

  /// The templates trim, keep or rewrite a reply, which exercises each way of locating it.
  void lossMaskCoversExactlyTheReplies() {
    Random random(3);
    for (const std::string filter : {"string", "trim", "replace('a', 'AA')"}) {
      Scratch scratch;
      const TextFormat format = TextFormat::load(
          std::nullopt, scratch.write("chat.jinja", "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content | " +
                                                        filter + " }}<|im_end|>|{% endfor %}"));
      for (int i = 0; i < 300; ++i) {
        Json messages = Json::array();
        std::vector<Token> expected;
        for (std::size_t turns = 1 + random.below(6); turns > 0; --turns) {
          const bool reply = random.below(2) == 0;
          // The dot keeps a literal EOS token from being stripped off the end of the reply.
          const std::string content = random.text(4) + ". ";
          messages.push_back(message(reply ? "assistant" : "user", content));
          expected.insert(expected.end(), reply ? 11 : 6, kNoLoss);
          for (const unsigned char byte : filtered(content, filter)) expected.push_back(reply ? byte : kNoLoss);
          expected.push_back(reply ? format.stop_tokens().back() : kNoLoss);
          expected.push_back(kNoLoss);
        }
        QVERIFY2(format.encode_chat(messages).at(0).labels == expected, (filter + json_line(messages)).c_str());
      }
    }
  }

  void aDamagedVocabularyIsRefusedOrGivesKnownIds() {
    Scratch saved;
    load_ranks(ranks()).save(saved.path());
    Random random(4);
    for (const auto& [name, whole] : {std::pair("qwen.tiktoken", ranks()),
                                      std::pair("tokenizer.json", read_file(saved.path() / "tokenizer.json"))}) {
      Scratch scratch;
      scratch.write("tokenizer_config.json", R"({"eos_token": "<|endoftext|>"})");
      int refused = 0;
      for (int i = 0; i < 300; ++i) {
        scratch.write(name, random.damage(whole));
        const QString error = input_error_of([&] {
          const TextFormat format = TextFormat::load(scratch.path(), "none");
          for (const Token id : format.encode(random.text(20), true)) QVERIFY(id >= 0 && id < format.vocabulary_size());
        });
        if (!error.isEmpty()) VERIFY_CONTAINS(error, scratch.path().c_str());
        refused += error.isEmpty() ? 0 : 1;
      }
      QVERIFY(refused > 100 && refused < 300);
    }
  }

  void aDamagedTemplateIsRejectedOrGivesAValidLossMask() {
    const TokenizerFiles files = TokenizerFiles::byte_tokenizer();
    const std::string whole = TextFormat::load(std::nullopt, "llama2").chat_template_source();
    const Json messages{message("system", "s"), message("user", "a"), message("assistant", " b"), message("user", "c")};
    Random random(5);
    int rendered = 0;
    for (int i = 0; i < 3000; ++i) {
      input_error_of([&] {
        const ChatTemplate damaged({.text = random.damage(whole)}, files.special_tokens(), files.tokenizer(), false);
        for (const ChatSample& sample : damaged.render_chat(messages, {})) {
          for (const Span reply : sample.replies) QVERIFY(reply.begin <= reply.end && reply.end <= sample.text.size());
        }
        ++rendered;
      });
    }
    QVERIFY(rendered > 300 && rendered < 2700);
  }

  void veryLongWordsAndChatsAreEncodedWhole() {
    const TextFormat format = load_ranks(ranks());
    for (const char* unit : {"a", " ", "\n ", "\u0301\u0323", "<|"}) {
      const std::string word = QString(unit).repeated(300'000).toStdString() + "x";
      // Normalising reorders the accents, and keeps their number.
      QCOMPARE(format.decode(format.encode(word, false)).size(), word.size());
    }
    Json messages = Json::array();
    for (int i = 0; i < 20'000; ++i) messages.push_back(message(i % 2 == 0 ? "user" : "assistant", "b"));
    QCOMPARE(std::ranges::count(format.encode_chat(messages).at(0).labels, 'b'), 10'000);
  }

  void aDamagedRankIsNamed() {
    const auto error_for = [](const std::string& content) { return input_error_of([&] { load_ranks(content); }); };
    VERIFY_CONTAINS(error_for(ranks() + "YW!j 267\n"), "qwen.tiktoken: Line 268 is not a token in base64 and its rank");
    VERIFY_CONTAINS(error_for(ranks() + "YWJj 268\n"), "Exactly one token must have the rank 267");
    VERIFY_CONTAINS(error_for(ranks() + "YWI= 267\n"), "'YWI=' has two ranks");
    VERIFY_CONTAINS(error_for("AA== 0\n"), "The byte 1 has no token");
  }

  void theFingerprintCoversEverythingThatAffectsIds() {
    Scratch scratch;
    const auto fingerprint = [&](const char* name = "auto") {
      return TextFormat::load(scratch.path(), name).fingerprint();
    };
    scratch.write("qwen.tiktoken", ranks());
    std::vector<std::string> seen{fingerprint(), fingerprint("chatml"), fingerprint("none")};
    QCOMPARE(load_ranks(ranks()).fingerprint(), seen.front());
    const std::string contents = "{% for m in messages %}{{ m.content }}{% endfor %}";
    for (const auto& [name, content] :
         std::vector<std::pair<const char*, std::string>>{{"qwen.tiktoken", ranks() + "YWJj 267\n"},
                                                          {"tokenizer_config.json", R"({"eos_token": "<|im_end|>"})"},
                                                          {"added_tokens.json", R"({"new": 476})"},
                                                          {"chat_template.jinja", contents},
                                                          {"additional_chat_templates/tool_use.jinja", contents}}) {
      scratch.write(name, content);
      seen.push_back(fingerprint());
    }
    std::ranges::sort(seen);
    QVERIFY(std::ranges::adjacent_find(seen) == seen.end());
  }
};

TRAINYARD_TEST(TextPropertyTest)

}  // namespace
}  // namespace trainyard::text

#include "property_test.moc"
