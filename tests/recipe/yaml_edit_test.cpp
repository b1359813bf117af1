#include <QTest>
#include <random>

#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/yaml/edit.h"
#include "recipe/yaml/recipe_yaml.h"
#include "support/registry.h"
#include "support/scratch.h"

using namespace trainyard;
using testing::input_error_of;

namespace {

QString qt(const std::string& text) { return QString::fromStdString(text); }

/// Keys, each with values as a user would type them.
const std::vector<std::pair<std::string, std::vector<std::string>>> kEdits = {
    {"output", {"../runs/a", "my run #2", "12"}},
    {"model.source", {"preset:tiny-gpt2", "owner/name", "./größe"}},
    {"model.lora", {"true", "false"}},
    {"model.lora.rank", {"4", "1_024"}},
    {"model.lora.targets", {"q_proj,v_proj", "[a]"}},
    {"model.audio.prompt", {"Say: it's {so}, \"really\" # yes", "no"}},
    {"data.train", {"a.jsonl", "[a b.jsonl, ../c-*.csv]"}},
    {"data.validation", {"", "v.jsonl"}},
    {"data.columns", {"{prompt: q, response: a}", ""}},
    {"data.max_length", {"64", "100000"}},
    {"train.epochs", {"1", "250"}},
    {"train.micro_batch_size", {"auto", "2"}},
    {"train.loss_scale.window", {"7"}},
    {"train.early_stopping.patience", {"2"}},
    {"optimizer.betas", {"[0.8, 0.9]"}},
    {"optimizer.lr", {"3e-4", "0.5"}},
    {"parallel.devices", {"0,1", "all"}},
    {"generate.prompts", {"[\"a # b\", \"two\\nlines\", 'it''s']", "one", ""}},
};

constexpr const char* kMerging = R"(x-spare: &spare {seed: 9}  # unused
lengths:
  short: &short {epochs: 1, seed: 2}
  long: &long
    <<: {batch_size: 3}
    seed: 7
    loss_scale: {window: 5, min: 2}
common: &common
  model: {source: owner/name@refs/pr/1, lora: {rank: 2, alpha: 5}}
  data: {train: a.jsonl, max_length: 9, columns: {<<: {prompt: q}, response: r}}
  train: {clip_norm: 8}
<<: *common
train:
  epochs: 4
  <<: [*short, *long]
adam: &adam
  lr: 0.125
  eps: 0.5
optimizer: *adam
)";

/// Writes a recipe in a random mix of YAML's styles, with numbered comments.
class RandomRecipeWriter {
 public:
  explicit RandomRecipeWriter(int seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  std::string recipe() {
    const std::string step = std::vector<std::string>{"  ", "    ", "\t"}[below(3)];
    std::string text = below(2) == 0 ? "# größe " + comment() + "\n" : "";
    if (below(5) == 0) text += "---\n";
    text +=
        section("model", {"source: \"m # n\"", pick({"lora: {rank: 8}", "lora: true", "lora:", "dropout: 0"})}, step);
    text += section("data", {"train: [x.jsonl, 'y, z.csv']", "max_length: 9"}, step);
    text +=
        pick({"optimizer.lr: 1e-3", "optimizer: {lr: 1e-3,}", "optimizer:\n" + step + "lr:\n" + step + step + "1e-3"}) +
        end();
    text += pick({"", "train:" + end(), "train: {}" + end(), section("train", {"epochs: 2", "seed: 1"}, step)});
    if (below(2) == 0) {
      const std::string dash = step + pick({"", step}) + "- ";
      text += "generate:\n" + step + "prompts:" + end() + dash + "it's" + end() + dash + "|\n" + step + step + step +
              "text # and no comment\n" + step + "max_new_tokens: 4" + end();
    }
    if (below(4) == 0) text.pop_back();
    return below(3) == 0 ? qt(text).replace("\n", "\r\n").toStdString() : text;
  }

 private:
  std::string pick(const std::vector<std::string>& options) { return options[below(options.size())]; }
  std::string comment() { return "# <" + std::to_string(comments_++) + "> it's: {a, \"b"; }

  std::string end() {
    const std::size_t kind = below(6);
    if (kind == 0) return "\n\n" + comment() + "\n";
    return kind < 3 ? std::string(1 + below(6), ' ') + comment() + "\n" : "\n";
  }

  std::string section(const std::string& name, const std::vector<std::string>& entries, const std::string& step) {
    const std::size_t style = below(3);
    if (style == 0) return name + ": {" + entries[0] + ", " + entries[1] + " }" + end();
    if (style == 1)
      return name + ": {" + end() + step + entries[0] + "," + end() + step + entries[1] + " " + end() + "}\n";
    return name + ":" + end() + step + entries[0] + end() + step + entries[1] + end();
  }

  std::mt19937 random_;
  int comments_ = 0;
};

}  // namespace

class YamlEditTest : public QObject {
  Q_OBJECT

 private slots:
  void anEditMatchesSetSettingAndPreservesTheRest() {
    for (int seed = 0; seed < 150; ++seed) {
      RandomRecipeWriter writer(seed);
      std::string text = writer.recipe();
      Recipe expected = parse_recipe(text, "/base/folder");
      const bool has_crlf = qt(text).contains("\r\n");
      for (int edit = 0; edit < 5; ++edit) {
        const auto& [key, values] = kEdits[writer.below(kEdits.size())];
        const std::string& value = values[writer.below(values.size())];
        const std::string before = std::exchange(text, with_setting(text, key, value));
        set_setting(expected, key, value, "/base/folder");

        const QByteArray context = QString("seed %1, %2=%3\n%4\nbecame\n%5")
                                       .arg(QString::number(seed), qt(key), qt(value), qt(before), qt(text))
                                       .toUtf8();
        QVERIFY2(recipe_to_yaml(parse_recipe(text, "/base/folder")) == recipe_to_yaml(expected), context);
        QVERIFY2(comments_in(text) == comments_in(before), context);
        QVERIFY2(qt(text).count("\r\n") == (has_crlf ? qt(text).count('\n') : 0), context);
        // A full rewrite would have sorted the sections alphabetically.
        QVERIFY2(text.find("model:") < text.find("data:"), context);
      }
    }
  }

  void editsPreserveTheLayout_data() {
    QTest::addColumn<QString>("before");
    QTest::addColumn<QString>("edit");
    QTest::addColumn<QString>("after");
    const auto row = [](const char* name, const char* before, const char* edit, const char* after) {
      QTest::newRow(name) << before << edit << after;
    };
    row("lined-up comment", "train:\n  epochs: 3     # a\n", "train.epochs=100", "train:\n  epochs: 100   # a\n");
    row("spelling", "optimizer: {lr: 1, eps: 2}", "optimizer.lr=3e-4", "optimizer: {lr: 3e-4, eps: 2}");
    row("new in flow", "train: {seed: 1}  # a\n", "train.epochs=2", "train: {seed: 1, epochs: 2}  # a\n");
    row("new in block", "train:\n    seed: 1  # a\n\n# b\ntask: sft\n", "train.loss_scale.min=2",
        "train:\n    seed: 1  # a\n    loss_scale:\n        min: 2\n\n# b\ntask: sft\n");
    row("new section", "task: sft", "data.train=../a.jsonl", "task: sft\ndata:\n  train: ../a.jsonl\n");
    row("empty text", "", "task=image", "task: image\n");
    row("block list", "data:\n  train:\n  - a\n  - b\n", "data.train=[c, d]", "data:\n  train:\n  - c\n  - d\n");
    row("LoRA off", "model:\n  lora:  # a\n    rank: 2  # b\n", "model.lora=false",
        "model:\n  lora: false  # a\n  # b\n");
    row("LoRA is on", "model: {lora: {rank: 2}}", "model.lora=true", "model: {lora: {rank: 2}}");
    row("alias", "train: {epochs: &n 2, seed: *n}  # a\n", "train.epochs=3",
        "train: {epochs: &n 3, seed: \"2\"}  # a\n");
    row("merged", "base: &b {seed: 1, epochs: 2}\ntrain:\n  <<: *b  # a\n", "train.epochs=3",
        "base: &b {seed: 1, epochs: 2}\ntrain:\n  <<: *b  # a\n  epochs: 3\n");
    row("alias of a section", "base: &b {seed: 1}\ntrain: *b\n", "train.epochs=3",
        "base: &b {seed: 1}\ntrain: {<<: *b, epochs: 3}\n");
    row("anchored section", "train: &t\n  seed: 1\n", "train.epochs=3", "train: &t\n  seed: 1\n  epochs: 3\n");
  }

  void editsPreserveTheLayout() {
    QFETCH(QString, before);
    QFETCH(QString, edit);
    QTEST(qt(with_setting(before.toStdString(), edit.section('=', 0, 0).toStdString(),
                          edit.section('=', 1).toStdString())),
          "after");
  }

  void mergeKeysMatchPyYaml() {
    const std::string written_out =
        "model: {source: owner/name@refs/pr/1, lora: {rank: 2, alpha: 5}}\n"
        "data: {train: a.jsonl, max_length: 9, columns: {prompt: q, response: r}}\n"
        "train: {epochs: 4, seed: 2, batch_size: 3, loss_scale: {window: 5, min: 2}}\n"
        "optimizer: {lr: 0.125, eps: 0.5}\n";
    QCOMPARE(qt(recipe_to_yaml(parse_recipe(kMerging, "/base"))),
             qt(recipe_to_yaml(parse_recipe(written_out, "/base"))));
    QCOMPARE(parse_recipe(kMerging, "/base").model.source, "owner/name@refs/pr/1");
    QCOMPARE(partial_recipe({"train={<<: {seed: &n 3}, epochs: *n}"}).train.seed, 3);
  }

  void anEditOfMergedSettingsChangesNothingElse() {
    for (const auto& [key, values] : kEdits) {
      for (const std::string& value : values) {
        Recipe expected = parse_recipe(kMerging, "/base");
        set_setting(expected, key, value, "/base");
        const std::string text = with_setting(kMerging, key, value);
        QVERIFY2(recipe_to_yaml(parse_recipe(text, "/base")) == recipe_to_yaml(expected), text.c_str());
        for (const char* part : {"x-spare: &spare {seed: 9}  # unused", "<<: [*short, *long]", "<<: *common"}) {
          VERIFY_CONTAINS(qt(text), part);
        }
      }
    }
  }

  void badMergesAreRejectedWithTheirLine() {
    const auto problem = [](const char* text) {
      const DraftProblem first = read_draft(text, "/run").problems.at(0);
      return qt(std::to_string(first.line) + " " + first.key + " " + first.message);
    };
    VERIFY_CONTAINS(problem("train:\n  <<: 3\n"), "2  << takes a mapping");
    VERIFY_CONTAINS(problem("train:\n  <<: {seed: 1}\n  <<: {epochs: 1}\n"), "3  << appears twice");
    VERIFY_CONTAINS(problem("base: &b\n  epochs: x\ntrain:\n  <<: *b\n"), "2 train.epochs");
    VERIFY_CONTAINS(problem("train:\n  \"<<\": {seed: 1}\n"), "2 train.<<");
    // A misspelt section must not be mistaken for a key that only holds anchors.
    VERIFY_CONTAINS(problem("trian: &t {seed: 1}\n"), "1 trian");
    VERIFY_CONTAINS(problem("trian: {seed: &n 1, epochs: 2}\ncheckpoint: {keep: *n}\n"), "1 trian");
    VERIFY_CONTAINS(problem("base: &b {seed: 1}\ntrian: *b\n"), "2 trian");
  }

  void badValuesAndBadYamlAreRejected() {
    VERIFY_CONTAINS(input_error_of([] { with_setting("", "train.epochs", "x"); }), "[train.epochs] Expected");
    VERIFY_CONTAINS(input_error_of([] { with_setting("a: 1\nb: [", "task", "sft"); }), "Fix line 2");
  }

  void aMovedRecipeNamesTheSameFiles() {
    testing::Scratch scratch;
    const auto from = scratch.write("a/model/config.json", "{}").parent_path().parent_path();
    const std::string text =
        "output: run  # here\nmodel: {source: model, tokenizer: owner/name}\n"
        "data:\n  train: [x.jsonl, /abs/y.jsonl, ~/z.jsonl]\n";
    std::filesystem::create_directory_symlink(from / "model", scratch.path() / "link");
    for (const auto& to : {scratch.path(), scratch.path() / "b/c", from / "model", scratch.path() / "link",
                           std::filesystem::path("/")}) {
      QCOMPARE(qt(recipe_to_yaml(parse_recipe(moved_recipe(text, from, to), to))),
               qt(recipe_to_yaml(parse_recipe(text, from))));
    }
    QCOMPARE(qt(moved_recipe(text, from, scratch.path())),
             "output: a/run  # here\nmodel: {source: ./a/model, tokenizer: owner/name}\n"
             "data:\n  train: [a/x.jsonl, /abs/y.jsonl, ~/z.jsonl]\n");
  }

  void aDraftHasEveryProblemWithItsLine() {
    const Draft draft = read_draft("data: {train: ../a}\ntrain:\n  epochs: x\n  sed: 1\n  batch_size: 2\n", "/run");
    QCOMPARE(draft.recipe.data.train.front(), "../a");
    QCOMPARE(draft.recipe.train.batch_size, 2);
    QCOMPARE(draft.problems.size(), 2);
    QCOMPARE(draft.problems[0].line, 3);
    VERIFY_CONTAINS(qt(draft.problems[1].message), "train.seed");
    QCOMPARE(read_draft("task: sft\ndata: ]\n", "/run").problems.at(0).line, 2);
  }
};

TRAINYARD_TEST(YamlEditTest)
#include "yaml_edit_test.moc"
