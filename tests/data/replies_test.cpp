#include <fmt/format.h>

#include <QRegularExpression>
#include <QTest>
#include <algorithm>

#include "modalities/common/exclude_rows.h"
#include "modalities/common/tokens.h"
#include "modalities/text/find_row_kind.h"
#include "modalities/text/prompt_file.h"
#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

// Rows of pairs, rated replies and prompts.

namespace trainyard::testing {
namespace {

using Texts = std::vector<std::string>;
using Roles = std::map<std::string, std::string>;

constexpr const char* kTemplate =
    "{{ tools | tojson if tools }}{{ mood }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls %}CALL {{ c.function.name }}{% endfor %}<|im_end|>;{% endfor %}"
    "{{ '[assistant]' if add_generation_prompt }}";

/// Expands "U:text", "A:text" and "S:text" in single quotes to messages, so that the rows below fit on a line.
std::string json_rows(const std::string& rows) {
  QString text = QString::fromStdString(rows);
  for (const auto& [letter, role] : {std::pair("U", "user"), std::pair("A", "assistant"), std::pair("S", "system")}) {
    text.replace(QRegularExpression(QString("'%1:([^']*)'").arg(letter)),
                 QString(R"({"role": "%1", "content": "\1"})").arg(role));
  }
  return text.replace('\'', '"').toStdString();
}

struct Rows {
  Scratch scratch;
  Recipe recipe{.data = {.max_length = 1000}};
  TextFormat format = byte_format().with_template(scratch.write("t.jinja", kTemplate));

  Rows(Task task, const std::string& content, Roles columns = {}, const std::string& name = "a.jsonl") {
    recipe.task = task;
    recipe.data.columns = std::move(columns);
    recipe.data.train = {scratch.write(name, json_rows(content))};
  }

  [[nodiscard]] Dataset load() const { return Dataset::load(recipe, Split::kTrain, TextModality(format), {}); }
  [[nodiscard]] QString error() const {
    return input_error_of([&] { std::ignore = load(); });
  }

  /// Each sequence, with its labelled part in braces, $ for EOS, and then its rating or its reference.
  [[nodiscard]] std::string shown() const {
    const Dataset dataset = load();
    std::string text;
    for (std::int64_t index = 0; index < dataset.size(); ++index) {
      const Example example = dataset.examples({&index, 1}).front();
      for (const LabelledTokens& tokens : example.sequences) {
        text += text.empty() ? "" : " | ";
        for (const auto& [words, has_loss] : loss_spans(format, tokens)) text += has_loss ? "{" + words + "}" : words;
      }
      if (example.columns.contains(kLabelColumn)) text += example.columns.at(kLabelColumn)[0] == 1 ? " good" : " bad";
      if (!dataset.reference_text(index).empty()) text += " = " + dataset.reference_text(index);
    }
    return QString::fromStdString(text).replace("<|im_end|>", "$").replace("<|endoftext|>", "$").toStdString();
  }

  [[nodiscard]] std::vector<RowContent> contents(const Dataset& dataset) const {
    return TextModality(format).read_rows(recipe, "data.train", dataset, dataset.row_starts());
  }

  [[nodiscard]] std::vector<PromptRow> prompt_rows() const {
    std::vector<PromptRow> result;
    PromptFile(recipe.data.train.front(), recipe, format,
               {.vocab_size = format.vocabulary_size(), .max_positions = 1000}, {.with_replies = true})
        .read([&](PromptRow row) { result.push_back(std::move(row)); });
    return result;
  }

  /// Whether `predict` and `eval` give the model the prompt of the first training sample.
  [[nodiscard]] bool prompts_as_trained() const {
    const Dataset dataset = load();
    const std::int64_t first = 0;
    LabelledTokens tokens = dataset.examples({&first, 1}).front().sequences.front();
    tokens.input_ids.resize(prompt_length(tokens));
    return prompt_rows().front().prompt == tokens.input_ids && contents(dataset).front().prompt_ids == tokens.input_ids;
  }
};

std::string pair_after(const std::string& prompt) {
  return fmt::format("{0}[assistant]{{yes$;}} | {0}[assistant]{{no$;}}", prompt);
}

constexpr const char* kPair = "{'prompt': 'Q', 'chosen': 'yes', 'rejected': 'no'}";
constexpr const char* kRated = "{'prompt': 'Q', 'completion': 'yes', 'label': false}";
constexpr const char* kChat = "{'messages': ['U:Q', 'A:yes']}";
constexpr const char* kPrompt = "{'prompt': 'Q'}";

}  // namespace

class RepliesTest : public QObject {
  Q_OBJECT

 private slots:
  void everyShapeOfPairGivesItsSequences() {
    const std::string plain = "[user]Q$;";
    const std::string later = "[user]P$;[assistant]R$;[user]Q$;";
    const std::vector<std::pair<std::string, std::string>> cases = {
        {kPair, plain},
        {"{'prompt': ['U:Q'], 'chosen': ['A:yes'], 'rejected': ['A:no']}", plain},
        {"{'chosen': ['U:P', 'A:R', 'U:Q', 'A:yes'], 'rejected': ['U:P', 'A:R', 'U:Q', 'A:no']}", later},
        {"{'prompt': 'Q', 'chosen': ['U:Q', 'A:yes'], 'rejected': ['U:Q', 'A:no'], 'messages': ['U:Q', 'A:yes']}",
         plain},
        {"{'prompt': 'P', 'chosen': ['U:P', 'A:R', 'U:Q', 'A:yes'], 'rejected': ['U:P', 'A:R', 'U:Q', 'A:no']}", later},
        {"{'prompt': ['U:P', 'A:R'], 'chosen': ['U:Q', 'A:yes'], 'rejected': ['U:Q', 'A:no']}", later},
        {"{'system': 'S', 'question': 'Q', 'chosen': 'yes', 'rejected': 'no'}", "[system]S$;" + plain},
        {"{'instruction': 'Q', 'input': '', 'history': [['P', 'R']], 'chosen': 'yes', 'rejected': 'no'}", later},
        {"{'instruction': 'Q', 'input': 'I', 'chosen': 'yes', 'rejected': 'no'}", "[user]Q\n\nI$;"},
        {"{'conversations': [{'from': 'human', 'value': 'Q'}], 'chosen': {'from': 'gpt', 'value': 'yes'}, "
         "'rejected': {'from': 'gpt', 'value': 'no'}}",
         plain},
        {"{'messages': ['U:Q', 'A:yes'], 'rejected_response': 'no'}", plain},
        {"{'messages': ['U:Q', 'A:yes'], 'rejected_messages': ['U:Q', 'A:no']}", plain},
        {"{'query': 'Q', 'response': 'yes', 'rejected_response': 'no'}", plain},
        {R"({'chosen': '\n\nHuman: P\n\nAssistant: R\n\nHuman: Q\n\nAssistant: yes', )"
         R"('rejected': '\n\nHuman: P\n\nAssistant: R\n\nHuman: Q\n\nAssistant: no'})",
         later},
        {R"({'prompt': '\n\nHuman: Q\n\nAssistant:', 'chosen': ' yes', 'rejected': ' no'})", plain},
        {"{'Prompt': 'Q', 'Chosen': 'yes', 'Rejected': 'no', 'tools': [{'name': 'go'}], "
         "'chat_template_kwargs': {'mood': '!'}}",
         R"([{"name": "go"}]!)" + plain},
    };
    for (const auto& [row, prompt] : cases) {
      const Rows rows(Task::kDpo, row);
      QCOMPARE(rows.shown().c_str(), pair_after(prompt).c_str());
      QVERIFY2(rows.load().notices().empty() && rows.prompts_as_trained(), row.c_str());
    }
    const Rows table(Task::kOrpo, "id;ask;a;b\n1;Q;yes;no\n", {{"prompt", "ask"}, {"chosen", "a"}, {"rejected", "b"}},
                     "a.csv");
    QCOMPARE(table.shown(), pair_after(plain));
  }

  void chatsThatPartEarlierKeepAllThatFollows() {
    const Rows rows(Task::kDpo, "{'chosen': ['U:Q', 'A:a', 'U:P', 'A:b'], 'rejected': ['U:Q', 'A:c']}");
    QCOMPARE(rows.shown(), "[user]Q$;[assistant]{a$;[user]P$;[assistant]b$;} | [user]Q$;[assistant]{c$;}");
    VERIFY_CONTAINS(Rows(Task::kDpo, "{'chosen': ['U:Q', 'A:a'], 'rejected': ['U:P', 'A:b']}").error(),
                    "answer different prompts");
  }

  void stringsWithoutAPromptShareTheirCommonPrefix() {
    Rows rows(Task::kDpo, "{'chosen': 'The sky is blue', 'rejected': 'The sky is black'}");
    QCOMPARE(rows.shown(), "[user]The sky is$;[assistant]{ blue$;} | [user]The sky is$;[assistant]{ black$;}");
    rows.format = byte_format().with_template("none");
    QCOMPARE(rows.shown(), "The sky is bl{ue$} | The sky is bl{ack$}");
    QCOMPARE(Rows(Task::kDpo, "{'chosen': '天是蓝', 'rejected': '天是蓬'}").shown(),
             "[user]天是$;[assistant]{蓝$;} | [user]天是$;[assistant]{蓬$;}");
    QCOMPARE(Rows(Task::kKto, R"({'prompt': 'Q', 'completion': 'Human: a\n\nAssistant: b', 'label': 1})").shown(),
             "[user]Q$;[assistant]{Human: a\n\nAssistant: b$;} good");
    VERIFY_CONTAINS(Rows(Task::kDpo, "{'prompt': '', 'chosen': 'Dear Ann', 'rejected': 'Dear Bob'}").error(),
                    "prompt (empty)");
    VERIFY_CONTAINS(Rows(Task::kDpo, "{'chosen': 'yes', 'rejected': 'no'}").error(), "has no prompt");
    VERIFY_CONTAINS(Rows(Task::kDpo, "{'ticket': 'It broke', 'chosen': 'Dear Ann', 'rejected': 'Dear Bob'}").error(),
                    "{prompt: ticket}");
  }

  void ratingsAreReadAsPeopleSaveThem() {
    const std::string reply = "[user]Q$;[assistant]{yes$;}";
    for (const auto& [row, rating] : std::vector<std::pair<std::string, std::string>>{
             {kRated, " bad"},
             {"{'prompt': ['U:Q'], 'completion': ['A:yes'], 'label': true}", " good"},
             {"{'messages': ['U:Q', 'A:yes'], 'label': 0}", " bad"},
             {"{'prompt': 'Q', 'completion': 'yes', 'label': false, 'rejected': true}", " bad"},
             {"{'instruction': 'Q', 'output': 'yes', 'kto_tag': 'true'}", " good"}}) {
      const Rows rows(Task::kKto, row);
      QCOMPARE(rows.shown(), reply + rating);
      QVERIFY2(rows.prompts_as_trained(), row.c_str());
    }
    const Rows table(Task::kKto, "prompt,response,thumb\nQ,yes,TRUE\nQ,yes,0.0\nQ,yes, Good\nQ,yes,-1\n",
                     {{"label", "thumb"}}, "a.csv");
    QCOMPARE(table.shown(), fmt::format("{0} good | {0} bad | {0} good | {0} bad", reply));
    QCOMPARE(Rows(Task::kKto, "{'messages': ['U:P', 'A:R', 'U:Q', 'A:yes'], 'label': 1}").shown(),
             "[user]P$;[assistant]R$;" + reply + " good");
    VERIFY_CONTAINS(Rows(Task::kKto, "{'prompt': 'Q', 'completion': 'yes', 'label': 4}").error(), "label is 4");
    VERIFY_CONTAINS(Rows(Task::kKto, "prompt,completion,label\nQ,yes,\n", {}, "a.csv").error(), "label is missing");
  }

  void aPairIsTwoRatedRepliesOfOneRow() {
    QCOMPARE(Rows(Task::kKto, kPair).shown(), "[user]Q$;[assistant]{yes$;} good | [user]Q$;[assistant]{no$;} bad");
    std::string pairs;
    for (int n = 0; n < 10; ++n) pairs += fmt::format("{{'prompt': 'Q{}', 'chosen': 'yes', 'rejected': 'no'}}\n", n);
    Rows rows(Task::kKto, pairs);
    const Dataset held = rows.load().part(Split::kValidation, 0.3);
    QCOMPARE(held.size(), 6);
    for (std::int64_t i = 0; i < held.size(); i += 2) QCOMPARE(held.origin(i).line, held.origin(i + 1).line);
    rows.recipe.data.exclude = rows.scratch.write("out.jsonl", R"({"prompt": "Q4"})");
    Texts notices;
    QCOMPARE(apply_exclusions(rows.recipe, TextModality(rows.format), rows.load(), notices, {}).size(), 18);
  }

  void aPromptKeepsItsReference() {
    for (const auto& [row, reference] : std::vector<std::pair<std::string, std::string>>{
             {kPrompt, ""},
             {"{'prompt': ['U:Q'], 'ground_truth': 2.50}", "2.50"},
             {"{'problem': 'Q', 'solution': 'Long.', 'answer': 4}", "4"},
             {"{'question': 'Q', 'answer': {'a': true}}", R"({"a":true})"},
             {"{'prompt': ['U:Q'], 'reward_model': {'ground_truth': '7'}}", "7"},
             {"{'prompt': 'Q', 'label': true}", "true"},
             {"{'prompt': 'Q', 'answer': {'from': 'York'}}", R"({"from":"York"})"},
             {kChat, "yes"},
             {"{'messages': ['U:Q', 'A:Long.'], 'answer': '4'}", "4"}}) {
      const Rows rows(Task::kGrpo, row);
      QCOMPARE(rows.shown(), "[user]Q$;[assistant]" + (reference.empty() ? "" : " = " + reference));
      QCOMPARE(rows.load().supervised_tokens(0), 0);
      QCOMPARE(rows.contents(rows.load()).front().reference, reference);
      QVERIFY2(rows.prompts_as_trained(), row.c_str());
    }
    QCOMPARE(Rows(Task::kGrpo, "Q\n", {}, "a.txt").shown(), "[user]Q$;[assistant]");

    const Rows rows(Task::kGrpo, "{'prompt': ['S:Brief', 'U:Q']}\n{'prompt': ['S:Brief', 'U:P', 'A:R', 'U:Q']}");
    const Dataset dataset = rows.load();
    QCOMPARE((Texts{dataset.prompt_text(0), dataset.prompt_text(1)}), (Texts{"Q", "user: P\nassistant: R\nuser: Q"}));
    QCOMPARE(rows.contents(dataset).back().prompt, dataset.prompt_text(1));
  }

  void theLimitBoundsEachSequence() {
    // The prompt has 20 tokens.
    Rows rows(Task::kDpo,
              "{'prompt': 'Q', 'chosen': 'a', 'rejected': 'bcdefg'}\n"
              "{'prompt': 'Q', 'chosen': 'same start a', 'rejected': 'same start b'}\n"
              "{'prompt': 'Q', 'chosen': 'a', 'rejected': 'a'}\n"
              "{'prompt': 'Too long', 'chosen': 'a', 'rejected': 'b'}\n"
              "{'prompt': 'Q', 'chosen': 'bc', 'rejected': 'de'}\n");
    rows.recipe.data.max_length = 24;
    QCOMPARE(rows.shown(),
             "[user]Q$;[assistant]{a$;} | [user]Q$;[assistant]{bcde} | "
             "[user]Q$;[assistant]{bc$;} | [user]Q$;[assistant]{de$;}");
    const Dataset dataset = rows.load();
    QCOMPARE(dataset.longest(), 48);
    QCOMPARE(dataset.supervised_tokens(0), 7);
    QCOMPARE(TextModality(rows.format).distribution(dataset)["lengths"]["longest"].get<int>(), 24);
    const RowReport& report = dataset.report();
    QVERIFY(report.cut.places().ends_with(":1") && report.identical.places().ends_with(":2, 3") &&
            report.dropped.places().ends_with(":4"));
    rows.recipe.data.on_long_row = LongRowPolicy::kDrop;
    QCOMPARE(rows.load().size(), 1);

    Rows prompts(Task::kGrpo, "{'prompt': 'Q'}\n{'prompt': 'QQ'}\n");
    prompts.recipe.data.max_length = 21;
    QCOMPARE(prompts.shown(), "[user]Q$;[assistant]");
    VERIFY_CONTAINS(QString::fromStdString(prompts.load().notices().at(0)), "1 prompt with no room for an answer");
  }

  void rowsOfAnotherKindAreRefusedWithTheTaskThatFits() {
    using enum Task;
    const std::vector<std::tuple<std::string, RowKind, const char*, std::vector<Task>>> cases = {
        {kPair, RowKind::kPairs, "task dpo", {kSft, kDistill, kPretrain, kGrpo}},
        {kRated, RowKind::kRatedReplies, "task kto", {kSft, kDistill, kDpo, kGrpo}},
        {"{'prompt': 'Q', 'response': 'Go away', 'label': 0}", RowKind::kRatedReplies, "task kto", {kSft, kSimpo}},
        {"{'messages': ['U:Q', 'A:a'], 'kto_tag': true}", RowKind::kRatedReplies, "task kto", {kSft, kDpo, kGrpo}},
        {kChat, RowKind::kReplies, "task sft", {kDpo, kOrpo, kSimpo, kKto}},
        {kPrompt, RowKind::kPrompts, "task grpo", {kSft, kDistill, kDpo, kKto}},
        {"{'messages': ['U:Q']}", RowKind::kPrompts, "task grpo", {kSft, kDpo, kKto}},
        {"{'text': 'Once'}", RowKind::kDocuments, "task pretrain", {kDpo, kKto, kGrpo}}};
    for (const auto& [row, kind, advice, tasks] : cases) {
      for (const Task task : tasks) {
        const Rows rows(task, row);
        VERIFY_CONTAINS(rows.error(), advice);
        QVERIFY2(find_row_kind(rows.recipe, "data.train") == kind, row.c_str());
      }
    }
    VERIFY_CONTAINS(Rows(kSft, kPair, {{"chosen", "chosen"}}).error(), "task dpo");
    VERIFY_CONTAINS(Rows(kDpo, "{'prompt': 'Q', 'chosen': 'a'}").error(), "no rejected reply");
    QCOMPARE(Rows(kSft, "{'prompt': 'Q', 'response': 'spam', 'label': 1}").shown(), "[user]Q$;[assistant]{spam$};");
    QCOMPARE(Rows(kSft, "{'messages': ['U:Q', 'A:F'], 'label': 'F'}").shown(), "[user]Q$;[assistant]{F$};");
    QCOMPARE(Rows(kGrpo, kPair, {{"response", "chosen"}}).shown(), "[user]Q$;[assistant] = yes");
  }

  void aModelOfAnyTaskPredictsFromPromptsAlone() {
    const Roles columns = {{"prompt", "Ask: {q}"}, {"chosen", "a"}, {"rejected", "b"}};
    const Rows rows(Task::kDpo, "{'q': 'Q'}\n{'q': 'Q', 'a': 'yes', 'b': 'no'}", columns);
    const std::vector<PromptRow> read = rows.prompt_rows();
    QCOMPARE(rows.format.decode(read[0].prompt), "[user]Ask: Q<|im_end|>;[assistant]");
    QVERIFY(read[0].prompt == read[1].prompt && read[0].reply.empty());
    QCOMPARE(rows.format.decode(read[1].reply), "yes<|im_end|>");
    QVERIFY(Rows(Task::kKto, kRated).prompt_rows().front().reply.empty());
  }

  void rowsTellTheirRepliesAndTheirRatings() {
    const Rows pairs(Task::kDpo, std::string(kPair) + "\n{'prompt': 'Q', 'chosen': 'no', 'rejected': 'yes'}\n" +
                                     "{'prompt': 'Q', 'chosen': 'yes', 'rejected': 'never'}");
    const Dataset dataset = pairs.load();
    const RowContent first = pairs.contents(dataset).front();
    QCOMPARE((Texts{first.prompt, first.reference, *first.rejected}), (Texts{"Q", "yes", "no"}));
    const auto keys = [&](std::int64_t row) { return TextModality(pairs.format).row_keys(dataset, row); };
    QVERIFY(keys(0).input == keys(2).input && keys(0).rated != keys(2).rated);
    QVERIFY(keys(0).rated == keys(1).rated && keys(0).whole != keys(1).whole);
    const Rows rated(Task::kKto, kRated);
    QVERIFY(rated.contents(rated.load()).front().label == false);
  }

  void theFingerprintCoversRatingsAndReferences() {
    const auto fingerprint = [](Task task, const char* row) { return Rows(task, row).load().fingerprint(); };
    QVERIFY(fingerprint(Task::kKto, kRated) !=
            fingerprint(Task::kKto, "{'prompt': 'Q', 'completion': 'yes', 'label': true}"));
    QVERIFY(fingerprint(Task::kGrpo, kPrompt) != fingerprint(Task::kGrpo, kChat));
    const auto key = [](Task task) { return Rows(task, kChat).load().as<TextSamples>().entry().key(); };
    QCOMPARE(key(Task::kDistill), key(Task::kSft));
  }
};

TRAINYARD_TEST(RepliesTest)

}  // namespace trainyard::testing

#include "replies_test.moc"
