#include <QTest>

#include "modalities/text/fields/columns.h"
#include "modalities/text/prompts.h"
#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {
namespace {

std::string filled(const std::string& text, const Json& row) {
  const std::map<std::string, std::string> setting = {{"response", text}};
  return ColumnMap(setting).value(row, "response");
}

std::string first_sample(const std::string& name, const std::string& content, const Recipe& recipe) {
  return byte_format().decode(load_file(name, content, recipe).as<TextSamples>().sample(0).input_ids);
}

Recipe with_columns(const std::string& prompt, const std::string& response = "response") {
  return {.data = {.columns = {{"prompt", prompt}, {"response", response}}}};
}

}  // namespace

class ColumnsTest : public QObject {
  Q_OBJECT

 private slots:
  void onlyBracesAroundANameAreAField() {
    const Json row = {{"a", "1"}, {"b", "{a}"}, {"cost {usd}", "5"}};
    QCOMPARE(filled("{a}: {b}", row), "1: {a}");
    QCOMPARE(filled("cost {usd}", row), "5");
    QCOMPARE(filled(R"(\boxed{{a}} {} {x: y})", row), R"(\boxed{1} {} {x: y})");
    QCOMPARE(filled(R"(\{a} \\{a} \\\{a} \n)", row), R"({a} \1 \{a} \n)");
    VERIFY_CONTAINS(input_error_of([&] { filled(R"({{"label": "{a}"}})", row); }), "Braces are not doubled");
  }

  void aTextThatIsJsonGivesJson() {
    const Json row = {{"say", "a \"b\"\n\\ é"}, {"price", "2.50"}, {"tags", {"x", 1}}, {"none", nullptr}};
    const std::string text =
        filled("{\"a\": \"\\\"{say}!\", \"b\": {\"c\": {say}}, \"d\": [{price}, {tags}, {none}]}", row);
    QCOMPARE(text,
             "{\"a\": \"\\\"a \\\"b\\\"\\n\\\\ é!\", \"b\": {\"c\": \"a \\\"b\\\"\\n\\\\ é\"}, \"d\": [2.50, "
             "[\"x\",1], null]}");
    QVERIFY(Json::parse(text)["b"]["c"] == row["say"]);
    QCOMPARE(filled("[{say}]", row), "[a \"b\"\n\\ é]");
    QCOMPARE(filled("\"{say}\"", row), "\"a \"b\"\n\\ é\"");
  }

  void namesAndNumbersAreAsTheFileSpellsThem() {
    const Recipe recipe = with_columns("{Ticket Text}", "{catégorie}/{价格}/{n}");
    const std::string expected = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\nx/2.50/1e3<|im_end|>\n";
    QCOMPARE(first_sample("a.csv", "ticket text,Catégorie,价格,n\nhi,x,2.50,1e3\n", recipe), expected);
    QCOMPARE(first_sample("a.jsonl", R"({"Ticket Text": "hi", "catégorie": "x", "价格": 2.50, "n": 1e3})", recipe),
             expected);
  }

  void aMissingFieldIsNamedOnce() {
    const QString error = input_error_of([] {
      load_file("a.csv", "ticket,category,reply\na,b,c\nd,e,f\n", with_columns("ticket", "{categry}: {reply}"));
    });
    QCOMPARE(error.count("categry"), 1);
    VERIFY_CONTAINS(error, "It has: ticket, category, reply. Did you mean category?");
  }

  void typedTextFillsALoneField() {
    QCOMPARE(fill_prompt(with_columns("Ticket: {ticket}"), "late"), "Ticket: late");
    QCOMPARE(fill_prompt(with_columns("Ticket: {ticket}"), "Ticket: late"), "Ticket: late");
    QCOMPARE(fill_prompt(with_columns("{q} Again: {q}"), "why?"), "why? Again: why?");
    QCOMPARE(fill_prompt(with_columns("ticket"), "late"), "late");
    QVERIFY(unfilled_prompt_notice(with_columns("Ticket: {ticket}")).empty());
    QCOMPARE(fill_prompt(with_columns("{subject}: {body}"), "late"), "late");
    VERIFY_CONTAINS(unfilled_prompt_notice(with_columns("{subject}: {body}")).c_str(), "{subject}: {body}");
  }

  void theDefaultSystemMessageSurvivesSavingAndYieldsToAChatsOwn() {
    const std::string system = "Say \"hi\" %} {{ x }}\n\\ é";
    const Json user = {{"role", "user"}, {"content", "Q"}};
    const Json own = Json::array({{{"role", "system"}, {"content", "Own"}}, user});
    const Json given = Json::array({{{"role", "system"}, {"content", system}}, user});
    Scratch scratch;
    const fs::path no_role = scratch.write(
        "t.jinja",
        "{% for m in messages %}{{ raise_exception('no') if m.role == 'system' }}[{{ m.role }}]{{ m.content }}"
        "<|im_end|>{% endfor %}{{ '[assistant]' if add_generation_prompt }}");
    for (const TextFormat& plain : {byte_format(), byte_format().with_template(no_role)}) {
      plain.with_system(system).save(scratch.path());
      const TextFormat saved = TextFormat::load(scratch.path(), "auto");
      QCOMPARE(saved.encode_prompt(Json::array({user})), plain.encode_prompt(given));
      QCOMPARE(saved.encode_prompt(own), plain.encode_prompt(own));
      QCOMPARE(saved.with_system("").chat_template_source(), plain.chat_template_source());
      QVERIFY(plain.with_system(system).fingerprint() != plain.fingerprint());
    }
  }
};

TRAINYARD_TEST(ColumnsTest)

}  // namespace trainyard::testing

#include "columns_test.moc"
