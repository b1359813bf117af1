#include <QAbstractItemView>
#include <QApplication>
#include <QComboBox>
#include <QDialog>
#include <QLabel>
#include <QTest>
#include <random>

#include <QDialogButtonBox>
#include <QPushButton>
#include <bit>
#include "base/files.h"
#include "driver.h"
#include "loss_mask.h"
#include "model/families/families.h"
#include "model/model_spec.h"
#include "model/parts/decoder_spec.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_folder.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "text/chat/text_format.h"
#include "ui/editor/data_recipe.h"
#include "ui/editor/recipe_editor.h"
#include "ui/recipes/model_choices.h"
#include "ui/support/background.h"

namespace trainyard {
namespace {

using testing::Driver;

constexpr auto kTinyModel = "local/tiny-chat";

/// Sixty model-written support tickets in three categories.
std::string tickets() {
  constexpr std::array kKinds = {"I was charged twice for order %1.,billing,We will refund it.",
                                 "\"Parcel %1 is late, where is it?\",shipping,We will trace it.",
                                 "Page %1 shows an error.,bug,We will fix it."};
  std::string rows = "id,ticket,category,reply\n";
  for (int id = 1; id <= 60; ++id) {
    rows += std::to_string(id) + "," + QString(kKinds.at(id % 3)).arg(100 + 7 * id).toStdString() + "\n";
  }
  return rows;
}

/// Puts a Llama with random weights and byte-level tokens into a Hugging Face cache.
void cacheTinyModel(testing::Scratch& scratch) {
  const std::string commit(40, 'a');
  const fs::path snapshot = "hub/models--local--tiny-chat/snapshots/" + commit;
  scratch.write("hub/models--local--tiny-chat/refs/main", commit);
  scratch.write(snapshot / "README.md", "---\nlicense: mit\n---\n");
  Json config = preset_config("tiny-llama");
  config["vocab_size"] = 264;
  TextFormat::load({}, "chatml").save(scratch.write(snapshot / "config.json", json_document(config)).parent_path());

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<float> normal(0, 0.05F);
  Json header;
  std::string values;
  for (const TensorSpec& tensor : make_model_spec(read_decoder({"config.json", config}), std::nullopt).tensors) {
    const std::size_t start = values.size();
    for (std::int64_t i = 0; i < tensor.elements(); ++i) {
      const auto bytes = std::bit_cast<std::array<char, 4>>(tensor.shape.size() == 1 ? 1 : normal(random));
      values.append(bytes.begin(), bytes.end());
    }
    header[tensor.name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {start, values.size()}}};
  }
  const std::string index = json_line(header);
  const auto size = std::bit_cast<std::array<char, 8>>(index.size());
  scratch.write(snapshot / "model.safetensors", std::string(size.begin(), size.end()) + index + values);
}

/// Counts the mouse clicks and key presses that reach the application.
class InputCounter : public QObject {
 public:
  InputCounter() { qApp->installEventFilter(this); }

  int clicks = 0;
  int keys = 0;

 protected:
  // An ignored click comes again for each parent widget, with the same timestamp.
  bool eventFilter(QObject* watched, QEvent* event) override {
    if (!watched->isWidgetType() || !event->spontaneous()) return false;
    const auto* input = dynamic_cast<QInputEvent*>(event);
    if (input == nullptr) return false;
    if (event->type() == QEvent::KeyPress) ++keys;
    if (event->type() == QEvent::MouseButtonPress && std::exchange(last_, input->timestamp()) != input->timestamp())
      ++clicks;
    return false;
  }

 private:
  quint64 last_ = std::numeric_limits<quint64>::max();
};

Hardware withGpu(std::int64_t gigabytes) {
  const Gpu gpu{
      .bytes = gigabytes * 1'000'000'000, .capability = 86, .speeds = {1e14, 3e13, 9e11, 2e10}, .multiprocessors = 80};
  return {.host_bytes = 128'000'000'000, .gpus = {gpu}, .driver_cuda = 99'000};
}

}  // namespace

class FromDataTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    cacheTinyModel(*scratch_);
    for (const auto& [name, value] : {std::pair("HF_HUB_CACHE", QByteArray((scratch_->path() / "hub").c_str())),
                                      std::pair("HF_HUB_OFFLINE", QByteArray("1"))}) {
      savedVariables_[name] = qgetenv(name);
      qputenv(name, value);
    }
    savedFolder_ = QDir::currentPath();
    QDir::setCurrent(fromPath(scratch_->path()));
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
    QDir::setCurrent(savedFolder_);
    for (const auto& [name, value] : savedVariables_)
      value.isNull() ? qunsetenv(name.c_str()) : qputenv(name.c_str(), value);
  }

  void eightClicksLeadFromAColdStartToAVerdict() {
    const fs::path file = scratch_->write("tickets-train.csv", tickets());
    const InputCounter input;
    ui_.emplace();
    QVERIFY(ui_->click("newFromData"));
    QVERIFY(ui_->waitUntil([&] { return ui_->dialog() != nullptr; }));
    QVERIFY(clickEntry(ui_->dialog()->findChild<QAbstractItemView*>("treeView"), "tickets-train.csv"));
    QTest::mouseClick(ui_->dialog()->findChild<QDialogButtonBox*>()->button(QDialogButtonBox::Open), Qt::LeftButton);

    QVERIFY(ui_->waitForText("dataSize", "60 rows"));
    QCOMPARE(ui_->text("prompt"), "ticket");
    QCOMPARE(ui_->text("response"), "reply");
    QCOMPARE(ui_->text("heldOut"), "12 of 60 rows");
    QVERIFY(ui_->click("responseColumns"));
    QVERIFY(ui_->chooseFromMenu("column category"));
    QCOMPARE(ui_->text("response"), "{category}: {reply}");
    QVERIFY(clickEntry(ui_->find<QAbstractItemView>("models"), kTinyModel));
    QVERIFY(ui_->waitUntil([&] { return textOnGreen() == "shipping: We will trace it.<|im_end|>"; }));
    QVERIFY(ui_->waitForText("planFitStatus", "Fits"));
    for (const QString key : {"train.batch_size", "optimizer.lr", "data.max_length"}) {
      VERIFY_CONTAINS(ui_->text("auto " + key), "(auto)");
      QVERIFY(!ui_->find("auto " + key)->toolTip().isEmpty());
    }
    QVERIFY(!ui_->text("planStepTime").isEmpty());
    QVERIFY(!ui_->find("yaml")->isVisible());
    ui_->screenshot("from-data");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitUntil([&] { return !ui_->text("headline").isEmpty(); }));
    for (const char* figure : {"exact.baseline", "exact.value", "loss.difference"})
      QVERIFY2(!ui_->text(figure).isEmpty(), figure);

    QCOMPARE(input.clicks, 7);
    QCOMPARE(input.keys, 0);
    const fs::path run = scratch_->path() / "runs/tickets-train";
    const Recipe trained = read_run_recipe(run);
    QCOMPARE(trained.data.columns.at("response"), "{category}: {reply}");
    QCOMPARE(trained.eval.scorers.at(0), "exact");
    QCOMPARE(read_file(file), tickets());
    QVERIFY(!document()->hasUnsavedEdits());
  }

  void theRecipeHasNothingButTheDataAndAModel() {
    const fs::path file = scratch_->write("my: tickets.v2.csv", tickets());
    const RecipeFile made = recipeForData(fromPath(file));
    Recipe recipe = parse_recipe(made.yaml.toStdString(), "/");
    Recipe expected = parse_recipe(
        "model: {source: a/b, lora: true}\n"
        "data: {train: x, validation_fraction: 0.2, columns: {prompt: ticket, response: reply}}",
        "/");
    expected.model.source = recipe.model.source;
    expected.data.train = {file};
    expected.eval.scorers = recipe.eval.scorers;
    QCOMPARE(recipe_to_yaml(recipe), recipe_to_yaml(expected));
    QCOMPARE(made.defaultOutput, scratch_->path() / "runs/my: tickets.v2");

    // Long answers are not generated at each validation.
    const std::string essay = json_line({{"prompt", "Why?"}, {"completion", std::string(400, 'a')}}) + "\n";
    QVERIFY(recipeFor("essays.jsonl", essay + essay).eval.scorers.empty());
  }

  void columnsAreGuessed_data() {
    QTest::addColumn<QString>("name");
    QTest::addColumn<QString>("header");
    QTest::addColumn<QString>("row");
    QTest::addColumn<QString>("expected");
    const auto add = [](const char* name, const char* header, const char* row, const char* expected) {
      QTest::newRow(*header != 0 ? header : row) << name << header << row << expected;
    };
    add("a.csv", "Ticket ID;Customer Message;Agent Reply", "T@;Where is parcel @?;On its way",
        "sft prompt=Customer Message response=Agent Reply");
    add("a.csv", "nr,Frage,Antwort,replyId", "@,Wo ist Paket @?,Es ist unterwegs,r@",
        "sft prompt=Frage response=Antwort");
    add("a.csv", "ref,team,complaint,created", "x@f,sales,Item @ is broken,2024-01-01 10:@",
        "sft prompt=complaint response=team");
    add("a.csv", "text,label", "Film @ was good,positive", "sft prompt=text response=label");
    add("a.csv", "id,text,team", "@,Film @ was good,sales", "sft prompt=text response=team");
    add("a.csv", "system,q,a", "Be brief,What is @ plus 0?,It is @", "sft prompt=q response=a system=system");
    add("a.csv", "id,story", "@,Once upon a time @", "pretrain text=story");
    add("a.csv", "instruction,input,output", "Add 1,@,done", "sft");
    add("a.jsonl", "", R"({"messages": [{"role": "user", "content": "@"}, {"role": "assistant", "content": "a"}]})",
        "sft");
    add("a.jsonl", "", R"({"id": @, "url": "example.org/@", "text": "Chapter @"})", "pretrain");
    add("a.txt", "", "Line @ of a story.", "pretrain");
  }

  void columnsAreGuessed() {
    QFETCH(QString, name);
    QFETCH(QString, header);
    QFETCH(QString, row);
    QString text = header + "\n";
    for (int i = 10; i < 30; ++i) text += QString(row).replace('@', QString::number(i)) + "\n";
    const Recipe recipe = recipeFor(name.toStdString(), text.toStdString());
    std::string guess = recipe.task == Task::kSft ? "sft" : "pretrain";
    for (const auto& [role, column] : recipe.data.columns) guess.append(" ").append(role).append("=").append(column);
    QTEST(QString::fromStdString(guess), "expected");
  }

  void aLargeFileIsCountedFromItsStartAndHoldsOutAFewHundredRows() {
    constexpr int kRows = 200'000;
    std::string rows;
    for (int i = 0; i < kRows; ++i)
      rows += R"({"prompt": "Is this a question?", "completion": "Yes, it is one."})"
              "\n";
    const Recipe recipe = recipeFor("large.jsonl", rows);
    const DataTable table = readDataTable(recipe);
    QVERIFY(table.isEstimate && std::abs(table.rowCount - kRows) < kRows / 100);
    QCOMPARE(recipe.data.validation_fraction, 0.0015);
    QCOMPARE(validationFraction(1), 0.0);
  }

  void anotherEncodingIsChosenByItsPreview() {
    // "Привет" and "Да" in Windows-1251.
    const std::string row = "\xCF\xF0\xE8\xE2\xE5\xF2,\xC4\xE0\n";
    open("russian.csv", "question,answer\n" + row + row + row);
    QVERIFY(ui_->waitForText("dataFormat", "chats"));
    auto* encodings = ui_->find<QComboBox>("encoding");
    QVERIFY(encodings->isVisible());
    QCOMPARE(recipe().data.encoding, "auto");  // A guess would train on the wrong letters.
    ui_->screenshot("from-data-encoding");
    VERIFY_CONTAINS(encodings->itemText(encodings->findData("windows-1251")), "Привет");
    QVERIFY(ui_->choose("encoding", "windows-1251"));
    QVERIFY(ui_->waitUntil([&] { return ui_->cell("dataRows", 0, 0) == "Привет"; }));
    QCOMPARE(recipe().data.encoding, "windows-1251");
  }

  void theSystemPromptIsAColumnOrAConstantAndTheMaskFollowsTheRow() {
    open("tickets.csv", tickets());
    QVERIFY(clickEntry(ui_->find<QAbstractItemView>("models"), kTinyModel));
    ui_->type("system", "Route <b>it</b>.");
    QCOMPARE(recipe().data.system, "Route <b>it</b>.");
    QVERIFY(ui_->waitForText("maskTokens", "Route <b>it</b>."));
    ui_->type("system", "Team\\n{category}");
    QCOMPARE(recipe().data.system, "");
    QCOMPARE(recipe().data.columns.at("system"), "Team\n{category}");
    ui_->clickRow("dataRows", 1);
    QVERIFY(ui_->waitUntil([&] { return textOnGreen() == "We will fix it.<|im_end|>"; }));
    VERIFY_CONTAINS(ui_->text("maskTokens"), "Team↵\nbug");
    QVERIFY(ui_->click("undo"));
    QCOMPARE(ui_->text("system"), "");
  }

  void aWrongColumnIsReportedOnce() {
    open("tickets.csv", tickets());
    QVERIFY(clickEntry(ui_->find<QAbstractItemView>("models"), kTinyModel));
    ui_->type("response", "answer");
    const auto reports = [&] {
      return std::ranges::count_if(ui_->window()->findChildren<QLabel*>(), [](const QLabel* label) {
        return label->isVisible() && label->text().contains("lacks the field answer");
      });
    };
    WAIT_VERIFY(ui_->text("maskBanner").startsWith("Row 1: "));
    WAIT_VERIFY(ui_->text("planNote").startsWith("Fix the recipe"));
    QCOMPARE(reports(), 1);
    ui_->screenshot("from-data-failed");
    QVERIFY(ui_->click("start"));
    WAIT_VERIFY(ui_->text("newBanner").contains("lacks the field"));
    WAIT_COMPARE(reports(), 1);
  }

  void anUnreadableFileSaysWhy() {
    ui_.emplace(fromPath(scratch_->write("empty.csv", "")));
    WAIT_VERIFY(ui_->text("tableBanner").contains("empty.csv"));
    ui_->screenshot("from-data-unreadable");
    ui_->drop(fromPath(scratch_->write("tickets.csv", tickets())));
    QVERIFY(ui_->waitForText("dataSize", "60 rows"));
    QCOMPARE(ui_->text("response"), "reply");
  }

  void theFormOffersTheSameModels() {
    ui_.emplace(testing::writeTinyRecipe(fromPath(scratch_->path()), 1));
    QVERIFY(ui_->click("listModels"));
    QVERIFY(clickEntry(ui_->find<QAbstractItemView>("models"), kTinyModel));
    VERIFY_CONTAINS(ui_->cell("models", 0, 1), "mit · downloaded");
    QVERIFY(ui_->click("method QLoRA"));
    ui_->screenshot("model-list");
    QVERIFY(ui_->click("accept"));
    QCOMPARE(ui_->text("model.source"), kTinyModel);
    QVERIFY(methodOf(recipe()) == Method::kQlora);
  }

  void aMixtureOfExpertsShowsItsActiveParametersAndItsRealDownload() {
    open("tickets.csv", tickets());
    ui_->window()->resize(1024, 700);
    auto* view = ui_->find<QAbstractItemView>("models");
    QVERIFY(ui_->waitUntil([&] { return ui_->rows("models") > 1; }));
    const QModelIndex entry =
        view->model()->match(view->model()->index(0, 0), Qt::DisplayRole, "openai/gpt-oss-20b").at(0);
    VERIFY_CONTAINS(ui_->cell("models", entry.row(), 1), "active");
    // Its experts have four bits each.
    VERIFY_CONTAINS(entry.data(Qt::ToolTipRole).toString(), "13.8");
    view->scrollTo(entry, QAbstractItemView::PositionAtTop);
    ui_->screenshot("model-list-experts");
  }

  void modelsHaveTheirPublishedSizesAndFitByTheirMemory() {
    scratch_->write("hub/models--other--broken/refs/main", "not a commit");
    QMap<QString, ModelChoice> models;
    for (const ModelChoice& model : modelChoices({}, 256, withGpu(12))) models[model.name.section('/', 1)] = model;
    // A vision-language model counts without its vision tower.
    const QMap<QString, double> billions = {{"SmolLM2-135M-Instruct", 0.135},
                                            {"SmolLM2-360M-Instruct", 0.362},
                                            {"SmolLM2-1.7B-Instruct", 1.71},
                                            {"Qwen2.5-0.5B-Instruct", 0.494},
                                            {"Qwen2.5-1.5B-Instruct", 1.54},
                                            {"Qwen2.5-7B-Instruct", 7.61},
                                            {"Qwen2.5-14B-Instruct", 14.7},
                                            {"Qwen3-4B-Instruct-2507", 4.02},
                                            {"Llama-3.2-1B-Instruct", 1.24},
                                            {"Llama-3.1-8B-Instruct", 8.03},
                                            {"gemma-3-270m-it", 0.268},
                                            {"gemma-3-1b-it", 1.0},
                                            {"gemma-3-4b-it", 3.88},
                                            {"gemma-4-E2B-it", 4.63},
                                            {"gemma-4-E4B-it", 7.46},
                                            {"gemma-4-26B-A4B-it", 25.2},
                                            {"Qwen3.5-0.8B", 0.752},
                                            {"Qwen3.5-2B", 1.88},
                                            {"Qwen3.5-4B", 4.21},
                                            {"Qwen3.5-9B", 8.95},
                                            {"Qwen3.5-27B", 26.9},
                                            {"Qwen3.5-35B-A3B", 34.7},
                                            {"Qwen3-30B-A3B", 30.5},
                                            {"granite-3.1-1b-a400m-instruct", 1.33},
                                            {"granite-3.3-2b-instruct", 2.53},
                                            {"OLMo-2-0425-1B-Instruct", 1.48},
                                            {"SmolLM3-3B", 3.08},
                                            {"Phi-4-mini-instruct", 3.84},
                                            {"gpt-oss-20b", 20.9}};
    QCOMPARE(models.size(), billions.size() + 1);
    for (const QString& name : billions.keys()) {
      QVERIFY2(std::abs(static_cast<double>(models[name].parameters) / 1e9 / billions[name] - 1) < 0.006,
               qPrintable(name));
    }
    QCOMPARE(models["Qwen3-30B-A3B"].activeParameters / 100'000'000, 33);
    QCOMPARE(models["Qwen3.5-4B"].activeParameters, models["Qwen3.5-4B"].parameters);
    // A weight takes 16 bytes or more in full, 2 with LoRA, and under 1 with QLoRA.
    QVERIFY(models["SmolLM2-135M-Instruct"].fitting == QList({Method::kFull, Method::kLora, Method::kQlora}));
    QVERIFY(models["Qwen2.5-1.5B-Instruct"].fitting == QList({Method::kLora, Method::kQlora}));
    QVERIFY(models["Qwen2.5-7B-Instruct"].fitting == QList({Method::kQlora}));
    // Idle experts need memory too.
    QVERIFY(models["granite-3.1-1b-a400m-instruct"].fitting == QList({Method::kLora, Method::kQlora}));

    QCOMPARE(defaultModel({}, 256, withGpu(12)), "Qwen/Qwen2.5-1.5B-Instruct");
    QCOMPARE(defaultModel({}, 256, withGpu(3)), "Qwen/Qwen2.5-0.5B-Instruct");
    QCOMPARE(defaultModel({}, 256, {.host_bytes = 128'000'000'000}), "HuggingFaceTB/SmolLM2-135M-Instruct");
  }

 private:
  RecipeDocument* document() { return ui_->window()->findChild<RecipeEditor*>()->document(); }
  Recipe recipe() { return document()->draft()->recipe(); }

  Recipe recipeFor(const std::string& name, const std::string& text) {
    return parse_recipe(recipeForData(fromPath(scratch_->write(name, text))).yaml.toStdString(), "/");
  }

  void open(const std::string& name, const std::string& text) {
    ui_.emplace(fromPath(scratch_->write(name, text)));
    QVERIFY(ui_->waitForText("dataSize", "rows"));
  }

  /// Waits for the entry, and scrolls to it as the wheel would.
  bool clickEntry(QAbstractItemView* view, const QString& text) {
    const auto matches = [&] {
      return view->model()->match(view->model()->index(0, 0, view->rootIndex()), Qt::DisplayRole, text, 1,
                                  Qt::MatchExactly);
    };
    if (view == nullptr || !ui_->waitUntil([&] { return !matches().isEmpty(); })) return false;
    view->scrollTo(matches().first());
    QTest::mouseClick(view->viewport(), Qt::LeftButton, {}, view->visualRect(matches().first()).center());
    return true;
  }

  QString textOnGreen() { return testing::textOnGreen(ui_->find<QPlainTextEdit>("maskTokens")); }

  std::optional<testing::Scratch> scratch_;
  std::optional<Driver> ui_;
  std::map<std::string, QByteArray> savedVariables_;
  QString savedFolder_;
};

TRAINYARD_TEST(FromDataTest)

}  // namespace trainyard

#include "from_data_test.moc"
