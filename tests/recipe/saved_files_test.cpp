#include <QStringEncoder>
#include <QTest>

#include "base/error.h"
#include "base/random.h"
#include "recipe/yaml/recipe_yaml.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard {
namespace {

using testing::input_error_of;
using testing::Scratch;

constexpr const char* kRecipe = R"(# Résumé: un modèle qui répond à des questions générales, en français
model:
  source: owner/name
  lora:
    rank: 4
data:
  train: /données/été.jsonl
generate:
  prompts:
    - Où est le café près de la gare?
    - |
      Première ligne, très brève.
      Deuxième ligne.
deepspeed: ds.json
)";

constexpr const char* kConfig = R"({
  // Réglé à la main l'été dernier, très général
  "train_batch_size": 8,
  "optimizer": {"type": "Adam", "params": {"lr": 1e-5}}
}
)";

using Saver = std::function<QByteArray(QString)>;

Saver encoded(QStringConverter::Encoding encoding, bool with_bom) {
  using Flag = QStringConverter::Flag;
  return [=](const QString& text) -> QByteArray {
    return QStringEncoder(encoding, with_bom ? Flag::WriteBom : Flag::Default)(text);
  };
}

Saver replacing(const char* from, const char* to) {
  return [=](QString text) { return text.replace(from, to).toUtf8(); };
}

std::string repeated(const std::string& text, int times) {
  return QByteArray(text.c_str()).repeated(times).toStdString();
}

}  // namespace

class SavedFilesTest : public QObject {
  Q_OBJECT
 private slots:
  void encodingAndLineEndingsChangeNothing() {
    Scratch scratch;
    const auto read = [&](const Saver& save) {
      scratch.write("ds.json", save(kConfig).toStdString());
      return read_recipe(scratch.write("recipe.yaml", save(kRecipe).toStdString()));
    };
    const Recipe clean = read(encoded(QStringConverter::Utf8, false));
    QCOMPARE(clean.optimizer.lr, 1e-5);
    QCOMPARE(clean.generate.prompts.at(1), "Première ligne, très brève.\nDeuxième ligne.\n");
    for (const Saver& save :
         {encoded(QStringConverter::Utf8, true), encoded(QStringConverter::Utf16LE, true),
          encoded(QStringConverter::Utf16BE, true), encoded(QStringConverter::Utf32LE, true), replacing("\n", "\r\n"),
          replacing("\n", "\r"), replacing("  ", "\t"), replacing(": ", ":\t"), replacing("  ", "    ")}) {
      QCOMPARE(recipe_to_yaml(read(save)), recipe_to_yaml(clean));
    }
  }

  void nonUtf8WithoutABomIsRejectedWithTheLine() {
    Scratch scratch;
    const Saver utf8 = encoded(QStringConverter::Utf8, false);
    const Saver latin1 = encoded(QStringConverter::Latin1, false);
    const auto error_of = [&](const Saver& save_recipe, const Saver& save_config) {
      scratch.write("ds.json", save_config(kConfig).toStdString());
      return input_error_of([&] { read_recipe(scratch.write("recipe.yaml", save_recipe(kRecipe).toStdString())); });
    };
    VERIFY_CONTAINS(error_of(latin1, utf8), "recipe.yaml:1: This is not valid UTF-8: save the file as UTF-8.");
    VERIFY_CONTAINS(error_of(utf8, latin1), "ds.json:2: This is not valid UTF-8: save the file as UTF-8.");
    VERIFY_CONTAINS(error_of(encoded(QStringConverter::Utf16LE, false), utf8), "recipe.yaml:1: ");
  }

  void everySpellingOfANumberIsThatNumber() {
    for (const std::string lr : {"1e-5", "\"1e-5\"", "1.0e-5", "1E-05", "+0.000_01", ".1e-4"}) {
      QCOMPARE(parse_recipe("model.source: a\ndata.train: b\noptimizer.lr: " + lr, "/").optimizer.lr, 1e-5);
    }
  }

  void anAliasRepeatsAValue() {
    const Recipe recipe = parse_recipe("model.source: a\ndata: {train: &rows [b, c], validation: *rows}\n---\n", "/");
    QCOMPARE(recipe.data.validation, (std::vector<std::filesystem::path>{"/b", "/c"}));
  }

  void oversizedOrDeeplyNestedFilesAreRejected() {
    std::string doubling = "a0: &a0 [x, x]\n";
    for (int i = 1; i < 60; ++i) doubling += QString("a%1: &a%1 [*a%2, *a%2]\n").arg(i).arg(i - 1).toStdString();
    std::string keys = "data.columns:\n";
    for (int i = 0; i < 2000; ++i) keys += "  k" + std::to_string(i) + ": v\n";
    const std::vector<std::pair<std::string, QString>> cases = {
        {doubling, "more than 100000 values"},
        {"data.train: [&a " + repeated("x", 100'000) + repeated(", *a", 100) + "]", "more than 100000 values or 4"},
        {"data.train: " + repeated("[", 100'000), "nested more than 32 levels"},
        {repeated("- ", 100'000), "nested more than 32 levels"},
        {keys, "more than 1000 keys"},
        {",", "out of place"},
        {repeated("# padding\n", 500'000), "Is it the right file?"}};
    Scratch scratch;
    for (const auto& [text, message] : cases) {
      const std::filesystem::path file = scratch.write("recipe.yaml", text);
      VERIFY_CONTAINS(input_error_of([&] { read_recipe(file); }), message);
    }
  }

  void aCorruptedRecipeIsRejectedOrRoundTrips() {
    const std::string original = QString(kRecipe).remove("deepspeed: ds.json").toStdString();
    constexpr std::string_view kMarks = " \t\n:-,[]{}&*!|>'\"%#?0a\\";
    int accepted = 0;
    for (int trial = 0; trial < 400; ++trial) {
      std::string text = original;
      for (int edit = 0; edit <= trial % 3; ++edit) {
        const RandomKey key = RandomKey(5).with(trial).with(edit);
        text.replace(key.bits() % text.size(), key.with("cut").bits() % 3, 1,
                     kMarks[key.with(0).bits() % kMarks.size()]);
      }
      std::string written;
      try {
        written = recipe_to_yaml(parse_recipe(text, "/base"));
      } catch (const InputError&) {
        continue;
      }
      ++accepted;
      QCOMPARE(recipe_to_yaml(parse_recipe(written, "/other")), written);
    }
    QVERIFY(accepted > 40 && accepted < 360);
  }
};

TRAINYARD_TEST(SavedFilesTest)

}  // namespace trainyard

#include "saved_files_test.moc"
