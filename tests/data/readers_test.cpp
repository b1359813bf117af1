#include <fmt/format.h>

#include <QTest>
#include <random>

#include "data/io/csv.h"
#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {
namespace {

using Found = std::vector<std::pair<std::int64_t, Json>>;

/// Seeded choices, and text that is full of what the formats treat specially.
class RandomText {
 public:
  explicit RandomText(unsigned seed) : generator_(seed) {}

  std::size_t below(std::size_t count) { return generator_() % count; }

  std::string text() {
    static const std::vector<std::string> kPieces = {"a", "word", " ", ",", ";", "\t", "|",  "\"", "\n",  "\\",
                                                     "[", "]",    "{", "}", "é", "今", "🚂", "=",  "NaN", "'"};
    std::string result = kPieces[below(kPieces.size())];
    for (std::size_t count = below(8); count > 0; --count) result += kPieces[below(kPieces.size())];
    return result;
  }

  /// With one of the usual line endings and encodings, arriving in blocks that end anywhere.
  TextWindow window(const std::string& clean) {
    QString text = QString::fromStdString(clean).replace("\n", std::array{"\n", "\r\n", "\r"}.at(below(3)));
    const std::size_t encoding = below(3);
    if (encoding > 0) text.prepend(QChar::ByteOrderMark);
    std::string bytes = encoding < 2 ? text.toStdString() : "";
    for (const QChar unit : encoding < 2 ? QString() : text)
      bytes += {static_cast<char>(unit.cell()), static_cast<char>(unit.row())};
    const Blocks blocks = [this, bytes](std::string& out) mutable {
      const std::string block = bytes.substr(0, 1 + below(40));
      out += block;
      bytes.erase(0, block.size());
      return !block.empty();
    };
    return {"file", decode_text("file", blocks, "auto")};
  }

 private:
  std::mt19937 generator_;
};

RowSink collect(Found& found) {
  return [&found](const RawRow& row) { found.emplace_back(row.line, parse_row("file", row)); };
}

std::int64_t next_line(const std::string& text) { return 1 + std::ranges::count(text, '\n'); }

std::string cell(const std::string& text, char delimiter, bool always_quoted) {
  if (!always_quoted && text.find_first_of(std::string{delimiter, '"', '\n'}) == std::string::npos) return text;
  return '"' + QString::fromStdString(text).replace('"', "\"\"").toStdString() + '"';
}

bool equals(const std::string& name, const std::string& content, const std::string& json, const Recipe& recipe = {}) {
  return load_file(name, content, recipe).fingerprint() == load_file("clean.json", "[" + json + "]").fingerprint();
}

QString error_of(const std::string& name, const std::string& content, const Recipe& recipe = {}) {
  return input_error_of([&] { load_file(name, content, recipe); });
}

}  // namespace

class ReadersTest : public QObject {
  Q_OBJECT

 private slots:
  void randomTablesReadBackWithTheirLines();
  void randomJsonReadsBackInEveryLayout();
  void messyTablesLoadLikeTheCleanFile();
  void anAmbiguousTableGivesASpecificError();
  void theEncodingComesFromTheSettingOrABom();
  void oversizedRowsAreRejected();
  void theErrorCountsAllMalformedRows();
};

void ReadersTest::randomTablesReadBackWithTheirLines() {
  for (unsigned seed = 0; seed < 500; ++seed) {
    RandomText random(seed);
    const char delimiter = std::string(",;\t|").at(random.below(4));
    const bool quotes = random.below(2) == 0;
    std::string file = random.below(2) == 0 ? "A title\n\n" : "";
    file += cell("prompt", delimiter, quotes) + delimiter + "completion\n";
    Found expected;
    for (std::size_t rows = 1 + random.below(20); rows > 0; --rows) {
      if (random.below(5) == 0) file += "\n";
      const std::string prompt = random.text() + ".";
      const std::string completion = random.text();
      expected.emplace_back(next_line(file), Json{{"prompt", prompt}, {"completion", completion}});
      file += cell(prompt, delimiter, quotes) + delimiter + cell(completion, delimiter, quotes) + "\n";
    }
    if (random.below(2) == 0) file.pop_back();
    Found found;
    TextWindow window = random.window(file);
    const auto is_field = [](const std::string& name) { return name == "prompt" || name == "completion"; };
    read_csv_rows(window, {.is_field = is_field}, collect(found), [](const std::string& /*notice*/) {});
    QVERIFY2(found == expected, fmt::format("Seed {}:\n{}", seed, file).c_str());
  }
}

void ReadersTest::randomJsonReadsBackInEveryLayout() {
  for (unsigned seed = 0; seed < 500; ++seed) {
    RandomText random(seed);
    const bool is_array = random.below(2) == 0;
    const int indent = random.below(2) == 0 ? -1 : 2;
    std::string file = is_array ? "[\n" : "";
    Found expected;
    for (std::size_t rows = 1 + random.below(10); rows > 0; --rows) {
      const Json row = {{random.text(), random.text()}, {"more", {1, nullptr, {{"deep", random.text()}}, 0.25}}};
      expected.emplace_back(next_line(file), row);
      file += row.dump(indent, ' ', random.below(2) == 0) + (is_array && rows > 1 ? "," : "");
      file += std::string((is_array ? 0 : 1) + random.below(2), '\n');
    }
    if (is_array) file += "]";
    Found found;
    TextWindow window = random.window(file);
    read_json_rows(window, random.below(2) == 0 ? FileFormat::kJson : FileFormat::kJsonLines, collect(found));
    QVERIFY2(found == expected, fmt::format("Seed {}:\n{}", seed, file).c_str());
  }
}

void ReadersTest::messyTablesLoadLikeTheCleanFile() {
  const std::string clean = R"({"prompt": "Café, please", "completion": "2.50"}, {"prompt": "b", "completion": "c"})";
  for (const char* table :
       {"prompt;completion\nCafé, please;2.50\nb;c\n;\n;\n", "```csv\nprompt|completion\nCafé, please|2.50\nb|c\n```\n",
        "sep=;\nPrompt ;COMPLETION\nCafé, please;2.50\nb;c",
        "Exported,today\nBy,me\n\nprompt,completion\n\"Café, please\",2.50\nb,c\n",
        "In,,Out\nprompt,id,completion,\n\"Café, please\",1,2.50,\n  \nb,2,c,\n",
        "id, prompt, completion\n1, \"Café, please\", 2.50\n2, b, c\n",
        ",completion,prompt\n0,2.50,\"Café, please\"\n,completion,prompt\n1,c,b\n",
        "prompt\tcompletion\r\nCafé, please\t2.50\r\nb\tc\r\n"}) {
    QVERIFY2(equals("a.csv", table, clean), table);
  }
  QVERIFY(equals("a.jsonl", R"({" Prompt": "Café, please", "Completion": 2.50, "score": NaN}
                                 {"prompt": "b", "Prompt": "other", "completion": "c"})",
                 clean));
  QVERIFY(equals("a.csv", "My Question:Reply\nCafé, please:2.50\nb:c", clean,
                 {.data = {.delimiter = ":", .columns = {{"prompt", "my_question"}, {"response", "reply"}}}}));
  QVERIFY(equals("a.csv", "text\nOne, two\n\"3\n4\"", R"({"text": "One, two"}, {"text": "3\n4"})"));
  QVERIFY(
      equals("a.tsv", "id\ttext\n1\t\"No\" she said\n2\t\"open", R"({"text": "\"No\" she said"}, {"text": "\"open"})"));
  QVERIFY(equals("a.csv", "messages\n\"[{\"\"Role\"\": \"\"Assistant\"\", \"\"content\"\": \"\"a\"\"}]\"",
                 R"({"messages": [{"role": "assistant", "content": "a"}]})"));
}

void ReadersTest::anAmbiguousTableGivesASpecificError() {
  VERIFY_CONTAINS(error_of("a.csv", "prompt,completion\na,b\nc,d,e"), "a.csv:3: The row has 3 cells and the header 2");
  VERIFY_CONTAINS(error_of("a.csv", "id,text\n1,\"a\n2,\"b\""), "a.csv:2: Cell 2 opens a quote");
  VERIFY_CONTAINS(error_of("a.csv", "prompt,completion\na,"), "a.csv:2: The row has prompt but no completion");
  VERIFY_CONTAINS(error_of("a.csv", "text,text\na,b"), "a.csv:1: Two columns are named text");
  VERIFY_CONTAINS(error_of("a.csv", "Text,TEXT\na,b"), "Both 'Text' and 'TEXT'");
  VERIFY_CONTAINS(error_of("a.csv", "Title\nbody;kind\nhello;text\nbye;text"), "It has: body, kind.");
  VERIFY_CONTAINS(error_of("a.csv", "id,messages\n1,[{'role': 'user'}]"), "write it with json.dumps");
  VERIFY_CONTAINS(error_of("a.csv", "text\n"), "There are no rows");
  VERIFY_CONTAINS(error_of("a.csv", "text\na", {.data = {.delimiter = "ab"}}), "[data.delimiter]");
}

void ReadersTest::theEncodingComesFromTheSettingOrABom() {
  // The first byte beyond ASCII comes long after the first block.
  const std::string padding(600'000, '\n');
  VERIFY_CONTAINS(error_of("a.txt", padding + "f\xFCr 5"), "a.txt:600001: This is not valid UTF-8");
  VERIFY_CONTAINS(error_of("a.txt", std::string("t\0w\0o\0", 6)), "data.encoding");

  QCOMPARE(load_file("a.txt", "\\~", {.data = {.encoding = "Shift_JIS"}}).fingerprint(),
           load_file("a.txt", "\\~").fingerprint());
  const Recipe greek{.data = {.encoding = "windows-1253"}};
  QVERIFY(equals("a.txt", "\xE1\xE2", R"({"text": "αβ"})", greek));
  QVERIFY(equals("a.txt", "\xEF\xBB\xBFé", R"({"text": "é"})", greek));
  QVERIFY(equals("a.txt", std::string("t\0w\0o\0", 6), R"({"text": "two"})", {.data = {.encoding = "utf-16le"}}));
  VERIFY_CONTAINS(error_of("a.txt", "a\r\nb\r\n\xFF", greek), "a.txt:3: This is not valid windows-1253");
  VERIFY_CONTAINS(error_of("a.txt", "a", {.data = {.encoding = "klingon"}}), "[data.encoding]");
}

void ReadersTest::oversizedRowsAreRejected() {
  VERIFY_CONTAINS(error_of("a.csv", "id,text\n1,\"" + std::string(65'000'000, 'a')),
                  "a.csv:2: The row that begins here is longer than 64");
  VERIFY_CONTAINS(error_of("a.csv", "id,text\n" + std::string(10'000, ',')), "more than 10000 cells");
  std::string fields;
  for (int i = 0; i < 10'000; ++i) fields += fmt::format(R"("{}": 0, )", i);
  VERIFY_CONTAINS(error_of("a.jsonl", "{" + fields + R"("text": "a"})"), "The row has more than 10000 fields");
}

void ReadersTest::theErrorCountsAllMalformedRows() {
  const QString error = error_of("a.jsonl", "{\"text\": \"a\"}\nx\n{\"text\": \"b\"}\n{}\n");
  VERIFY_CONTAINS(error, "a.jsonl:2: The row is not valid JSON");
  VERIFY_CONTAINS(error, "2 of 4 rows are malformed");
  VERIFY_CONTAINS(error, "a.jsonl:2, 4.");
}

TRAINYARD_TEST(ReadersTest)

}  // namespace trainyard::testing

#include "readers_test.moc"
