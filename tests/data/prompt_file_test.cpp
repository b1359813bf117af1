#include "modalities/text/prompt_file.h"

#include <fmt/format.h>

#include <QTest>

#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {
namespace {

using ColumnSetting = std::map<std::string, std::string>;

/// Shows everything that a template can receive.
constexpr const char* kTemplate =
    "{% if tools %}{{ '<|im_start|>tools\\n' + tools | tojson + '<|im_end|>\\n' }}{% endif %}{{ mood }}"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content }}"
    "{% if m.tool_calls %}{{ m.tool_calls | tojson }}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

struct Reading {
  Recipe recipe;
  PromptOptions options;
  TextFormat format = byte_format();
  std::vector<std::string> notices;

  std::vector<PromptRow> rows(const std::string& name, const std::string& content) {
    Scratch scratch;
    const Decoder decoder{.vocab_size = format.vocabulary_size(), .max_positions = 1000};
    std::vector<PromptRow> result;
    PromptFile(scratch.write(name, content), recipe, format, decoder, options)
        .read([&](PromptRow row) { result.push_back(std::move(row)); },
              [&](const std::string& text) { notices.push_back(text); });
    return result;
  }

  /// The first row's prompt, or its error.
  QString prompt(const std::string& content, const std::string& name = "a.jsonl") {
    const PromptRow row = rows(name, content).at(0);
    return QString::fromStdString(row.error ? row.error->message : format.decode(row.prompt));
  }

  /// The tokens that training puts before the row's last reply, which must begin with REPLY.
  [[nodiscard]] QString trained_prompt(const std::string& content) const {
    Scratch scratch;
    Recipe training = recipe;
    training.data.train = {scratch.write("a.jsonl", content)};
    training.data.max_length = 1000;
    const Dataset dataset = Dataset::load(training, Split::kTrain, TextModality(format), {});
    const std::string text = format.decode(dataset.as<TextSamples>().sample(0).input_ids);
    return QString::fromStdString(text.substr(0, text.find("REPLY")));
  }
};

QString asked(const std::string& question) {
  return QString::fromStdString("<|im_start|>user\n" + question + "<|im_end|>\n<|im_start|>assistant\n");
}

}  // namespace

class PromptFileTest : public QObject {
  Q_OBJECT

 private slots:
  void aPromptIsWhatTrainingPutsBeforeTheReply();
  void withoutATemplateAPromptIsStillTrainings();
  void aPretrainedModelContinuesTextUnlessItLearnedPairs();
  void aLineIsAPromptAndALoneTextIsContinued();
  void readyTokensEndBeforeTheirLastLabels();
  void rowsThatTrainingLeavesOutOrRejectsForTheirReplyStillCount();
  void theSystemOptionOnlyFillsInAMissingMessage();
  void aBadRowKeepsItsPlaceAndSaysWhy();
  void jsonFieldsKeepTheirSpelling();
  void everyCellOfATableIsKept();
  void aFileThatHasTheAddedFieldIsRejected();
};

void PromptFileTest::aPromptIsWhatTrainingPutsBeforeTheReply() {
  struct Case {
    std::string with_reply;
    std::string without_reply;
    ColumnSetting columns;
  };
  const std::string tools = R"("tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}])";
  const std::string turns =
      R"({"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{}"}]},)"
      R"({"role": "tool", "content": "7"})";
  const std::vector<Case> cases = {
      {R"({"prompt": "a", "completion": "REPLY"})", R"({"prompt": "a", "completion": ""})"},
      {R"({"Question": 2.50, "Answer": "REPLY", "context": "c"})", R"({"Question": 2.50, "context": "c"})"},
      {R"({"instruction": "a", "input": "b", "output": "REPLY", "system": "s", "text": "a b REPLY"})",
       R"({"instruction": "a", "input": "b", "system": "s"})"},
      {R"({"input": "b", "question": "a", "answer": "REPLY"})", R"({"input": "b", "question": "a"})"},
      {R"({"query": "a", "response": "REPLY", "history": [["q", "r"]], "chat_template_kwargs": {"mood": "m"}})",
       R"({"query": "a", "history": [["q", "r"]], "chat_template_kwargs": {"mood": "m"}})"},
      {R"({"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "REPLY"}]})",
       R"({"conversations": [{"from": "human", "value": "a"}]})"},
      {fmt::format(R"({{{}, "messages": [{}, {{"role": "assistant", "content": "REPLY"}}]}})", tools, turns),
       fmt::format(R"({{{}, "messages": [{}]}})", tools, turns)},
      {R"({"ticket": "a", "who": "s", "team": "REPLY", "context": null})",
       R"({"ticket": "a", "who": "s"})",
       {{"prompt", "Route {ticket}."}, {"system", "who"}, {"response", "{team}!"}}},
      {R"({"question": "a", "input": "REPLY"})", R"({"question": "a"})", {{"response", "input"}}},
      {R"({"prompt": "a", "chosen": [{"role": "system", "content": "s"}, {"role": "user", "content": "a"},)"
       R"({"role": "assistant", "content": "REPLY"}]})",
       R"({"prompt": "a", "system": "s"})",
       {{"prompt", "prompt"}, {"response", "chosen"}}},
  };
  Scratch scratch;
  const TextFormat format = byte_format().with_template(scratch.write("a.jinja", kTemplate));
  for (const Case& one : cases) {
    Reading reading{.recipe = {.data = {.columns = one.columns}}, .format = format};
    const QString expected = reading.trained_prompt(one.with_reply);
    QVERIFY(expected.endsWith("assistant\n"));
    QCOMPARE(reading.prompt(one.with_reply), expected);
    QCOMPARE(reading.prompt(one.without_reply), expected);
  }
}

void PromptFileTest::withoutATemplateAPromptIsStillTrainings() {
  const std::string row = R"({"system": "s", "prompt": "a", "response": "REPLY"})";
  for (const auto& [name, expected] : {std::pair("none", "sa"), std::pair("pai", "a")}) {
    Reading reading{.format = byte_format().with_template(name)};
    QCOMPARE(reading.trained_prompt(row), expected);
    QCOMPARE(reading.prompt(row), expected);
  }
}

void PromptFileTest::aPretrainedModelContinuesTextUnlessItLearnedPairs() {
  Reading reading{.recipe = {.task = Task::kPretrain}};
  QCOMPARE(reading.prompt(R"({"text": "a", "completion": "REPLY"})"), "a");
  QCOMPARE(reading.prompt(R"({"prompt": "a", "completion": "REPLY", "text": "a REPLY"})"), "a");
  QCOMPARE(reading.prompt("a\nb\n", "a.txt"), "a");
  reading.recipe.data.columns = {{"prompt", "q"}, {"response", "r"}};
  QCOMPARE(reading.prompt(R"({"q": "a"})"), reading.trained_prompt(R"({"q": "a", "r": "REPLY"})"));
}

void PromptFileTest::aLineIsAPromptAndALoneTextIsContinued() {
  Reading reading;
  QCOMPARE(reading.prompt("a\nb\n", "a.txt"), asked("a"));
  QVERIFY(reading.notices.empty());
  QCOMPARE(reading.prompt(R"({"text": "a"})"), "a");
  VERIFY_CONTAINS(reading.notices.at(0).c_str(), "data.columns.prompt=text");
  reading.recipe.data.columns = {{"prompt", "Route {ticket}."}};
  QCOMPARE(reading.prompt("a\n", "a.txt"), asked("Route a."));
}

void PromptFileTest::readyTokensEndBeforeTheirLastLabels() {
  Reading reading;
  const auto ids = [&](const std::string& row) { return reading.rows("a.jsonl", row).at(0).prompt; };
  using Ids = std::vector<Token>;
  QCOMPARE(ids(R"({"input_ids": [5, 6, 7]})"), Ids({5, 6, 7}));
  QCOMPARE(ids(R"({"input_ids": [5, 6, 7], "labels": [-100, -100, -100]})"), Ids({5, 6, 7}));
  QCOMPARE(ids(R"({"input_ids": [5, 6, 7, 8, 9], "labels": [-100, 6, -100, 8, -100]})"), Ids({5, 6, 7}));
}

void PromptFileTest::rowsThatTrainingLeavesOutOrRejectsForTheirReplyStillCount() {
  for (const char* extra : {R"("split": "test")", R"("weight": 0)", R"("chosen": "x", "rejected": "y")",
                            R"("label": true)", R"("answer": {"text": ["x"]}, "reasoning": "long")"}) {
    QCOMPARE(Reading().prompt(fmt::format(R"({{"question": "a", {}}})", extra)), asked("a"));
  }
  QCOMPARE(Reading().prompt(R"({"prompt": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"},)"
                            R"({"role": "assistant", "content": "c"}]})"),
           asked("a"));
}

void PromptFileTest::theSystemOptionOnlyFillsInAMissingMessage() {
  Reading reading{.options = {.system = "s"}};
  QCOMPARE(reading.prompt(R"({"prompt": "a"})"), "<|im_start|>system\ns<|im_end|>\n" + asked("a"));
  QCOMPARE(reading.prompt(R"({"prompt": "a", "system": "own"})"), "<|im_start|>system\nown<|im_end|>\n" + asked("a"));
  VERIFY_CONTAINS(reading.prompt(R"({"text": "a"})"), "--system does not apply");
  QCOMPARE(Reading{.options = {.raw = true}}.prompt(R"({"prompt": "a"})"), "a");
}

void PromptFileTest::aBadRowKeepsItsPlaceAndSaysWhy() {
  const std::vector<std::pair<std::string, const char*>> lines = {
      {R"({"prompt": )", "not valid JSON"},
      {R"({"prompt": "", "response": "b", "text": "b"})", "has no prompt"},
      {R"({"messages": [{"role": "assistant", "content": "b"}]})", "no message to reply to"},
      {R"({"question": "a", "choices": ["x", "y"], "answer": "x"})", "choices would not be used"},
      {R"({"question": "a", "image": "a.png"})", "gets no images"},
      {R"({"input_ids": [100000]})", "does not know"},
      {fmt::format(R"({{"prompt": "{}"}})", std::string(1000, 'a')), "takes 1 to 999"},
      {fmt::format(R"({{"prompt": "{}"}})", std::string(2'000'000, 'a')), "MB of text"}};
  std::string content;
  for (const auto& [line, problem] : lines) content += line + "\n\n";
  const std::vector<PromptRow> rows = Reading().rows("a.jsonl", content + R"({"prompt": "a"})");
  QCOMPARE(rows.size(), lines.size() + 1);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const ErrorInfo error = rows[i].error.value_or(ErrorInfo());
    VERIFY_CONTAINS(error.message.c_str(), lines[i].second);
    QCOMPARE(error.line, 2 * i + 1);
  }
  QCOMPARE(rows.back().number, lines.size());
  QVERIFY(!rows.back().error);
  QCOMPARE(rows[0].with_field("p", nullptr), R"({"p":null})");
}

void PromptFileTest::jsonFieldsKeepTheirSpelling() {
  const std::string row = R"({"z": 123456789012345678901234567890, "Prompt": "\u00e9 NaN", "a": {"b": [2.50, null]})";
  QCOMPARE(Reading().rows("a.jsonl", row + "} \r\n").at(0).with_field("p", "\""), row + R"(,"p":"\""})");
  QCOMPARE(Reading().rows("a.json", "[\n {\n  \"prompt\": \" a\",\n  \"x\": NaN\n }\n]").at(0).fields,
           R"({"prompt": " a","x": null})");
}

void PromptFileTest::everyCellOfATableIsKept() {
  std::string header = ";prompt;note;note";
  std::string cells = "0;a;;007";
  Json expected = {{"column_1", "0"}, {"prompt", "a"}, {"note", ""}, {"note_4", "007"}};
  for (int column = 0; column < 30; ++column) {
    header += fmt::format(";c{}", column);
    cells += ";x";
    expected[fmt::format("c{}", column)] = "x";
  }
  QCOMPARE(Reading().rows("a.csv", header + ";\r\n" + cells + ";\r\n").at(0).fields, json_line(expected));
}

void PromptFileTest::aFileThatHasTheAddedFieldIsRejected() {
  Reading reading{.options = {.added_field = "p"}};
  VERIFY_CONTAINS(input_error_of([&] { reading.rows("a.jsonl", "{\"prompt\": \"a\"}\n{\"p\": 1}"); }),
                  "a.jsonl:2: The row already has the field p");
}

TRAINYARD_TEST(PromptFileTest)

}  // namespace trainyard::testing

#include "prompt_file_test.moc"
