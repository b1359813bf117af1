#include <QTest>
#include <future>

#include "base/files.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "text/chat/text_format.h"
#include "text/chat/thoughts.h"

namespace trainyard {
namespace {

using testing::input_error_of;
using testing::Scratch;

Json chat(std::initializer_list<std::string> contents) {
  Json messages = Json::array();
  for (const std::string& content : contents) {
    messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", content}});
  }
  return messages;
}

/// Returns the chat's samples, with supervised text between « and », and ¶ between samples.
QString marked(const TextFormat& format, const Json& messages) {
  QStringList samples;
  for (const LabelledTokens& tokens : format.encode_chat(messages)) {
    std::string text;
    bool supervised = false;
    for (std::size_t i = 0; i < tokens.input_ids.size(); ++i) {
      if (supervised != (tokens.labels.at(i) == tokens.input_ids[i])) text += supervised ? "»" : "«";
      supervised = tokens.labels.at(i) == tokens.input_ids[i];
      text += format.decode({&tokens.input_ids[i], 1});
    }
    samples << QString::fromStdString(supervised ? text + "»" : text);
  }
  return samples.join("¶");
}

TextFormat with_template(std::string_view source) {
  Scratch scratch;
  return TextFormat::load(std::nullopt, scratch.write("chat.jinja", source));
}

/// A folder with the byte tokenizer and no template, whose files are then changed by JSON merge patches.
void write_folder(Scratch& scratch, const Json& description_patch, const Json& config_patch = Json::object()) {
  TextFormat::load(std::nullopt, "none").save(scratch.path());
  for (const auto& [name, patch] :
       {std::pair("tokenizer.json", description_patch), std::pair("tokenizer_config.json", config_patch)}) {
    Json content = read_json(scratch.path() / name);
    content.merge_patch(patch);
    scratch.write(name, json_line(content));
  }
}

QString load_error(const Scratch& scratch, const std::string& chat_template = "auto") {
  return input_error_of([&] { TextFormat::load(scratch.path(), chat_template); });
}

class TextFormatTest : public QObject {
  Q_OBJECT
 private slots:
  void reasoningIsReadInThinkTagsHoweverAReplyIsSplit() {
    struct Case {
      const char* source;
      bool is_opened;
      std::string reply;
      std::string text;
    };
    const char* harmony = "<|channel|>analysis<|message|>";
    const std::string both = "<think>\na < b\n</think>\n\nYes.";
    const std::vector<Case> cases = {
        {harmony, false, "<|channel|>analysis<|message|>a < b<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
         both},
        {harmony, false, "<|channel|>final<|message|>Yes <|channel|>final<|message|>",
         "Yes <|channel|>final<|message|>"},
        {harmony, false, "<|channel|>analysis<|message|>cut<|end", "<think>\ncut<|end"},
        {harmony, false, "<|chan", "<|chan"},
        {"<channel|>", false, "<|channel>thought\na < b\n<channel|>Yes.", both},
        {"<channel|>", true, "a < b<channel|>Yes.", both},
        {"<channel|>", false, "<|channel>thought\n<channel|>Yes.", "Yes."},
        {"<channel|>", false, "A <channel|> tag", "A <channel|> tag"},
        {"<think>", true, "a < b\n</think>\n\nYes.", both},
        {"<think>", false, "<think>a</think><|channel>thought\n", "<think>a</think><|channel>thought\n"}};
    for (const auto& [source, is_opened, reply, expected] : cases) {
      for (std::size_t size = 1; size <= reply.size(); ++size) {
        text::ThoughtReader reader(text::ThoughtSyntax::of_template(source), is_opened);
        std::string read;
        for (std::size_t at = 0; at < reply.size(); at += size) read += reader.read(reply.substr(at, size), true);
        QCOMPARE(read + reader.read(""), expected);
      }
    }
  }

  void reasoningInATemplatesOwnTagsIsTrainedAndNotLost() {
    // Like Gemma 4's, this template removes the reasoning from a reply's text.
    const TextFormat format = with_template(
        "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split('<channel|>')[-1] }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}a:{% endif %}");
    for (const char* reply : {"<|channel>thought\nSo.\n<channel|>Yes.", "<think>So.</think>Yes."}) {
      QCOMPARE(marked(format, chat({"Q", reply})), "u:Q<|im_end|>a:«<|channel>thought\nSo.\n<channel|>Yes.<|im_end|>»");
    }
  }

  void reasoningAfterAPromptThatTurnsThinkingOffIsRejected() {
    // Like SmolLM3's, this template would render a second think block.
    const TextFormat format = with_template(
        "{% for m in messages %}{{ m.role[0] }}:{{ '<think></think>' if m.role == 'assistant' }}{{ m.content "
        "}}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}a:<think></think>{% endif %}");
    QVERIFY(
        input_error_of([&] { marked(format, chat({"Q", "<think>So.</think>Yes."})); }).contains("turn thinking off"));
  }

  void presetIdsAreBytes() {
    const TextFormat format = TextFormat::load(std::nullopt, "auto");
    QCOMPARE(format.vocabulary_size(), 259);
    QCOMPARE(format.eos_token_id(), 256);
    QVERIFY(!format.bos_token_id());
    QCOMPARE(format.stop_tokens(), (std::vector<Token>{256, 258}));
    QCOMPARE(format.encode("a é\n<|im_start|>", true), (std::vector<Token>{97, 32, 0xC3, 0xA9, 10, 257}));
    for (Token id = 0; id < 256; ++id) QCOMPARE(format.decode({&id, 1}), std::string(1, static_cast<char>(id)));
  }

  void decodingSkipsIdsThatHaveNoToken() {
    QCOMPARE(TextFormat::load(std::nullopt, "auto").decode(std::vector<Token>{97, 300, kNoLoss, 98}), "ab");
  }

  void textThatIsNotUtf8IsRefused() {
    const TextFormat format = TextFormat::load(std::nullopt, "auto");
    VERIFY_CONTAINS(input_error_of([&] { return format.encode("caf\xE9", false); }), "not valid UTF-8");
    VERIFY_CONTAINS(input_error_of([&] { return format.encode_chat(chat({"a", "\xC3"})); }), "not valid UTF-8");
  }

  void lossMaskCoversRepliesAndEndOfTurn_data() {
    QTest::addColumn<QString>("name");
    QTest::addColumn<QString>("expected");
    QTest::addColumn<QString>("prompt");
    QTest::newRow("chatml") << "chatml"
                            << "<|im_start|>user\nyes<|im_end|>\n<|im_start|>assistant\n«yes<|im_end|>»\n"
                               "<|im_start|>user\nhush<|im_end|>\n<|im_start|>assistant\n«<|im_end|>»\n"
                            << "<|im_start|>user\nyes<|im_end|>\n<|im_start|>assistant\n";
    QTest::newRow("llama2") << "llama2"
                            << "[INST] yes [/INST]« yes <|endoftext|>»[INST] hush [/INST]«  <|endoftext|>»"
                            << "[INST] yes [/INST]";
    const QString opening =
        "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"
        "### Instruction:\nyes\n\n### Response:\n";
    QTest::newRow("alpaca") << "alpaca"
                            << opening +
                                   "«yes<|endoftext|>»\n\n### Instruction:\nhush\n\n### Response:\n«<|endoftext|>»"
                            << opening;
    QTest::newRow("none") << "none" << "yes«yes<|endoftext|>»hush«<|endoftext|>»" << "yes";
  }

  void lossMaskCoversRepliesAndEndOfTurn() {
    QFETCH(QString, name);
    const TextFormat format = TextFormat::load(std::nullopt, name.toStdString());
    QTEST(marked(format, chat({"yes", "yes", "hush", ""})), "expected");
    QTEST(QString::fromStdString(format.decode(format.encode_prompt(chat({"yes"})))), "prompt");
  }

  void aRewrittenReplyIsFound() {
    const TextFormat format = with_template(
        "{% for m in messages %}{{ m.role }}:{{ m.content | trim | upper | tojson }}<|im_end|>\n{% endfor %}");
    QCOMPARE(marked(format, chat({"a", " a\nb "})), "user:\"A\"<|im_end|>\nassistant:\"«A\\nB\"<|im_end|>»\n");
  }

  void anEmptyReplyThatTheTemplateOmitsTrainsOnlyEndOfTurn() {
    const TextFormat format =
        with_template("{% for m in messages if m.content %}<{{ m.role }}>{{ m.content }}<|im_end|>{% endfor %}");
    QCOMPARE(marked(format, chat({"a", ""})), "<user>a<|im_end|><assistant>«<|im_end|>»");
  }

  void promptsThatAreNotPrefixesGetSeparateSamples() {
    const TextFormat format = with_template(
        "{% for m in messages %}{{ m.content }}{{ eos_token if loop.last else '<|im_end|>' }}|{% endfor %}");
    QCOMPARE(marked(format, chat({"a", "b", "c", "d"})),
             "a<|im_end|>|b<|im_end|>|c<|endoftext|>|«d<|endoftext|>»¶a<|endoftext|>|«b<|endoftext|>»");
  }

  void anEndOfTurnWithoutATokenIsTrainedAsTextAndIsNotAStopToken() {
    const TextFormat format = with_template("{% for m in messages %}{{ m.content }}#\n{% endfor %}");
    QCOMPARE(marked(format, chat({"a", "b"})), "a#\n«b#»\n");
    QCOMPARE(format.end_of_turn(), "#");
    QCOMPARE(format.stop_tokens(), std::vector<Token>{256});
  }

  void withoutATemplateTheChatStartsWithBos() {
    Scratch scratch;
    write_folder(scratch, Json::parse(R"({"post_processor": {"type": "TemplateProcessing",)"
                                      R"("single": [{"SpecialToken": {"id": "start"}}, {"Sequence": {"id": "A"}}],)"
                                      R"("special_tokens": {"start": {"ids": [257]}}}})"));
    const TextFormat format = TextFormat::load(scratch.path(), "auto");
    QVERIFY(!format.has_chat_template());
    QCOMPARE(marked(format, chat({"a", "b"})), "<|im_start|>a«b<|endoftext|>»");
    QCOMPARE(format.encode_prompt(chat({"a"})), (std::vector<Token>{257, 97}));
  }

  void theTemplateFileWinsOverTheConfigsDefault() {
    Scratch scratch;
    const std::string contents = "{% for m in messages %}{{ m.content }}{% endfor %}";
    write_folder(scratch, Json::object(),
                 {{"chat_template",
                   {{{"name", "tool_use"}, {"template", "tools:" + contents}},
                    {{"name", "default"}, {"template", "config:" + contents}}}}});
    QCOMPARE(marked(TextFormat::load(scratch.path(), "auto"), chat({"a", "b"})), "config:a«b<|endoftext|>»");
    scratch.write("chat_template.jinja", "file:" + contents);
    QCOMPARE(marked(TextFormat::load(scratch.path(), "auto"), chat({"a", "b"})), "file:a«b<|endoftext|>»");
  }

  void templatesWithNoDefaultNeedAChoice() {
    Scratch scratch;
    write_folder(scratch, Json::object(), Json::parse(R"({"chat_template": [{"name": "rag", "template": ""}]})"));
    VERIFY_CONTAINS(load_error(scratch), "no chat template named 'default'");
    QCOMPARE(load_error(scratch, "chatml"), "");
  }

  void savingCarriesTheTemplateInUse() {
    const Scratch scratch;
    for (const char* name : {"auto", "alpaca", "none"}) {
      const TextFormat trained = TextFormat::load(std::nullopt, name);
      trained.save(scratch.path());
      const TextFormat loaded = TextFormat::load(scratch.path(), "auto");
      QCOMPARE(loaded.has_chat_template(), trained.has_chat_template());
      QCOMPARE(loaded.stop_tokens(), trained.stop_tokens());
      QCOMPARE(marked(loaded, chat({"a", "b"})), marked(trained, chat({"a", "b"})));
    }
  }

  void aBadTokenizerIsRefusedByName_data() {
    QTest::addColumn<QString>("patch");
    QTest::addColumn<QString>("message");
    QTest::newRow("model") << R"({"model": {"type": "WordPiece"}})" << "model 'WordPiece' is not supported";
    QTest::newRow("dropout") << R"({"model": {"dropout": 0.1}})" << "option 'dropout' is not supported";
    QTest::newRow("normalizer") << R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})"
                                << "normalizer 'Nmt' is not supported";
    QTest::newRow("splitter") << R"({"pre_tokenizer": {"type": "UnicodeScripts"}})" << "'UnicodeScripts' is not";
    QTest::newRow("post-processor") << R"({"post_processor": {"type": "New"}})" << "post-processor 'New' is not";
    QTest::newRow("decoder") << R"({"decoder": {"type": "CTC"}})" << "decoder 'CTC' is not supported";
    QTest::newRow("regex") << R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "*a"}}})" << "'*a'";
    QTest::newRow("dialect") << R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}}})" << "[a&&b]";
    QTest::newRow("merge") << R"({"model": {"merges": ["a b"]}})" << "'ab' is used but is not in the vocabulary";
    QTest::newRow("id") << R"({"model": {"vocab": {"a": -1}}})" << "has the id -1";
    QTest::newRow("shape") << R"({"model": {"vocab": null}})" << "is not a valid tokenizer file";
  }

  void aBadTokenizerIsRefusedByName() {
    QFETCH(QString, patch);
    QFETCH(QString, message);
    Scratch scratch;
    write_folder(scratch, Json::parse(patch.toStdString()));
    VERIFY_CONTAINS(load_error(scratch), "tokenizer.json: ");
    VERIFY_CONTAINS(load_error(scratch), message);
  }

  void missingOrDamagedFilesAreNamed() {
    Scratch scratch;
    VERIFY_CONTAINS(load_error(scratch), "[model.tokenizer]");
    VERIFY_CONTAINS(load_error(scratch), "has no tokenizer.json");
    write_folder(scratch, Json::object(), {{"eos_token", nullptr}});
    VERIFY_CONTAINS(load_error(scratch), "tokenizer_config.json: The tokenizer has no EOS token");
    scratch.write("tokenizer.json", "{\n\"model\": ");
    VERIFY_CONTAINS(load_error(scratch), "tokenizer.json: This is not valid JSON");
  }

  void anInvalidVocabularyFileIsNamed() {
    Scratch scratch;
    scratch.write("merges.txt", "a b\rab\r\n");
    scratch.write("vocab.json", "{}");
    VERIFY_CONTAINS(load_error(scratch), "do not specify a pre-tokenizer");
    scratch.write("config.json", json_line({{"model_type", "gpt2"}}));
    VERIFY_CONTAINS(load_error(scratch), "merges.txt: Line 2 is not two tokens");
    scratch.write("merges.txt", "");
    VERIFY_CONTAINS(load_error(scratch), "merges.txt: This file is empty");
    scratch.write("tokenizer.model", "IQ== 0\n");
    VERIFY_CONTAINS(load_error(scratch), "tokenizer.model: This is not a valid sentencepiece model");
    scratch.write("tokenizer.json", "{\"model\": " + std::string(100'000, '[') + std::string(100'000, ']') + "}");
    VERIFY_CONTAINS(load_error(scratch), "tokenizer.json: This JSON is nested more than 100 levels deep");
  }

  void aTemplateSavedOnWindowsIsTheSameTemplate() {
    const TextFormat format = with_template("\uFEFF{% for m in messages %}\r\n{{ m.content }}#\r\n{% endfor %}\r\n");
    QCOMPARE(marked(format, chat({"a", "b"})), "a#\n«b#»\n");
    VERIFY_CONTAINS(input_error_of([] { with_template("caf\xE9"); }), "chat.jinja: This template is not in UTF-8");
  }

  void aBadTemplateForToolsRefusesOnlyChatsWithTools() {
    Scratch scratch;
    TextFormat::load(std::nullopt, "chatml").save(scratch.path());
    scratch.write("additional_chat_templates/tool_use.jinja", "{% include 'other' %}");
    const TextFormat format = TextFormat::load(scratch.path(), "auto");
    const auto error_for = [&](const Json& tools) {
      return input_error_of([&] { return format.encode_chat(chat({"a", "b"}), tools); });
    };
    QCOMPARE(error_for(nullptr), "");
    VERIFY_CONTAINS(error_for(Json::array()), "tool_use.jinja, line 1 of the template: The tag 'include'");
    VERIFY_CONTAINS(error_for("add"), "must be a list of objects");
  }

  void aBadTemplateIsRefusedWhenLoaded() {
    VERIFY_CONTAINS(input_error_of([] { TextFormat::load(std::nullopt, "chatlm"); }), "[model.template] There is no");
    VERIFY_CONTAINS(input_error_of([] { with_template("\n{{ messages | wordwrap }}"); }),
                    "chat.jinja, line 2 of the template: The filter 'wordwrap' is not supported.");
    VERIFY_CONTAINS(input_error_of([] { with_template("{{ prompt }}"); }), "does not render the assistant's reply");
  }

  void aBadChatIsRefused() {
    const TextFormat format = TextFormat::load(std::nullopt, "llama2");
    const auto error_for = [&](const char* messages) {
      return input_error_of([&] { return format.encode_chat(Json::parse(messages)); });
    };
    VERIFY_CONTAINS(error_for(R"([{"role": "assistant", "content": "a"}])"), "rejected this chat: After an optional");
    VERIFY_CONTAINS(error_for(R"([{"role": "user", "content": "a", "tool_calls": [{}]}])"), "would be lost");
    VERIFY_CONTAINS(error_for("[]"), "at least one message");
    VERIFY_CONTAINS(error_for("[1]"), "must be an object");
  }

  void threadsShareOneFormat() {
    Scratch scratch;
    write_folder(scratch, Json::parse(R"({"pre_tokenizer": {"use_regex": true},)"
                                      R"("model": {"vocab": {"ab": 256}, "merges": ["a b"]}})"));
    const TextFormat format = TextFormat::load(scratch.path(), "chatml");
    const auto encode_many = [&](int words) {
      std::string reply;
      std::vector<std::vector<Token>> labels;
      for (int i = 0; i < 100; ++i) {
        for (int word = 0; word < words; ++word) reply += "ab cab ";
        labels.push_back(format.encode_chat(chat({"abab", reply})).at(0).labels);
      }
      return labels;
    };
    auto other = std::async(std::launch::async, encode_many, 1);
    const auto ours = encode_many(2);
    const auto theirs = other.get();
    QVERIFY(theirs == encode_many(1));
    QVERIFY(ours == encode_many(2));
  }
};

TRAINYARD_TEST(TextFormatTest)

}  // namespace
}  // namespace trainyard

#include "text_format_test.moc"
