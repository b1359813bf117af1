#include <QAbstractButton>
#include <QComboBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QMessageBox>
#include <QPlainTextEdit>
#include <QSignalSpy>
#include <QTest>

#include <QScrollArea>
#include <QScrollBar>
#include "base/error.h"
#include "base/files.h"
#include "base/system.h"
#include "driver.h"
#include "recipe/settings.h"
#include "recipe/yaml/edit.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/known_runs.h"
#include "run/run_folder.h"
#include "run/run_reader.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "text/chat/text_format.h"
#include "ui/charts/chart_files.h"
#include "ui/pages/new_page.h"
#include "ui/process/command_log.h"
#include "ui/recipes/replace_data.h"
#include "ui/support/background.h"
#include "ui/widgets/tile.h"

namespace trainyard {

using testing::Driver;

class NewPageTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    recipe_ = testing::writeTinyRecipe(fromPath(scratch_->path()), 1);
    ui_.emplace(recipe_);
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void aDataFileIsNeverWrittenOver() {
    const std::string rows = "prompt,completion\nWhat is a kiwi?,A bird.\n";
    const QString data = fromPath(scratch_->write("data.csv", rows));
    fs::create_symlink(toPath(data), scratch_->path() / "link.yaml");
    for (const QString& path : {data, fromPath(scratch_->path() / "link.yaml")}) {
      QVERIFY_THROWS_EXCEPTION(InputError, readRecipeFile(path));
      QVERIFY_THROWS_EXCEPTION(InputError, writeRecipeFile(readRecipeFile(recipe_), path));
      QVERIFY_THROWS_EXCEPTION(InputError, writeChartFile(path, "run,split\n"));
    }
    QCOMPARE(read_file(toPath(data)), rows);
  }

  void newDataKeepsUserEditsAndDropsQuickStartSettings() {
    const auto withData = [](const RecipeFile& file, const QString& yaml) {
      return parse_recipe(withReplacedData(file, yaml, "/a, b.csv").toStdString(), file.base);
    };
    const RecipeFile shipped = readRecipeFile(shippedRecipes().first().path);
    const Recipe edited =
        withData(shipped, QString::fromStdString(with_setting(shipped.yaml.toStdString(), "train.epochs", "7")));
    QCOMPARE(edited.train.epochs, 7);
    QCOMPARE(edited.data.train, std::vector<fs::path>{"/a, b.csv"});

    const RecipeFile copy = writeRecipeFile(shipped, fromPath(scratch_->path() / "copy.yaml"));
    QVERIFY(withData(copy, copy.yaml).data.validation.empty());
    QVERIFY(withData(copy, copy.yaml).generate.prompts.empty());

    const RecipeFile own = readRecipeFile(fromPath(
        scratch_->write("own.json", R"({"model": {"source": "a/b"}, "data": {"train": "x", "validation": "y"}})")));
    QCOMPARE(withData(own, own.yaml).data.validation.size(), 1U);
  }

  void newDataResetsAutomaticValuesToAuto() {
    ui_->type("train.batch_size", "auto");
    ui_->type("optimizer.lr", "auto");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("runState", "Finished"));
    const fs::path run = known_runs().at(0);
    Recipe stored = read_run_recipe(run);
    QVERIFY(stored.train.batch_size > 0 && stored.optimizer.lr > 0);
    stored.optimizer.lr = 0.125;
    write_run_recipe(stored);

    const RecipeFile file = recipeFromRun(fromPath(run));
    const Recipe again = parse_recipe(withReplacedData(file, file.yaml, "/other.csv").toStdString(), "/");
    QCOMPARE(again.train.batch_size, kAutomatic);
    QCOMPARE(again.optimizer.lr, 0.125);
  }

  void firstStartShowsTheShippedRecipesAndOneOpens() {
    ui_.reset();
    testing::forgetEverything();
    ui_.emplace();
    QVERIFY(ui_->waitForText("title quick-start", "Quick start"));
    VERIFY_CONTAINS(ui_->text("title speech"), "Speech: teach");
    VERIFY_CONTAINS(ui_->text("title grpo"), "GRPO: ");
    QCOMPARE(ui_->disabledReason("train dpo"), "");
    ui_->screenshot("start");
    // Its data has to be made first.
    const bool hasClips = fs::exists(sibling_path("configs") / "data/asterisk/train/data.list");
    QCOMPARE(ui_->disabledReason("train speech").contains("pack-asterisk.sh"), !hasClips);
    ui_->screenshot("first-start");
    QVERIFY(ui_->click("edit tiny-pretrain"));
    QVERIFY(ui_->waitForText("model.source", "preset:"));
    QCOMPARE(ui_->text("data.train"), "data/branch-line.txt");
    QVERIFY(ui_->waitForText("planFitStatus", "Fits"));
    ui_->screenshot("shipped");

    // A shipped recipe is never written.
    ui_->type("train.epochs", "1");
    QVERIFY(ui_->click("saveRecipe"));
    QVERIFY(qobject_cast<QFileDialog*>(ui_->dialog()) != nullptr);
    ui_->dialog()->reject();
    QVERIFY(ui_->click("allRecipes"));
    QVERIFY(ui_->click("backToRecipe"));
    QCOMPARE(ui_->text("train.epochs"), "1");
  }

  void anExampleOpensAndIsNeverWritten() {
    QVERIFY(ui_->click("allRecipes"));
    QVERIFY(ui_->click("example AlexNet on two pipeline stages"));
    QVERIFY(ui_->waitForText("model.source", "preset:alexnet"));
    ui_->type("train.epochs", "1");
    QVERIFY(ui_->click("saveRecipe"));
    QVERIFY(qobject_cast<QFileDialog*>(ui_->dialog()) != nullptr);
    ui_->dialog()->reject();
  }

  void withoutPyTorchTheWindowOffersToFetchOrChooseOne() {
    ui_.reset();
    testing::forgetEverything();
    qputenv("TRAINYARD_LIBTORCH", scratch_->path().c_str());
    ui_.emplace();
    WAIT_VERIFY(ui_->text("setupBanner").startsWith("Training needs PyTorch"));
    qunsetenv("TRAINYARD_LIBTORCH");
    ui_->screenshot("no-pytorch");

    ui_->find<QAction>("chooseTorch")->trigger();
    ui_->acceptFile(fromPath(scratch_->path()));
    QTRY_VERIFY_WITH_TIMEOUT(ui_->text("setupBanner").contains("This is not a PyTorch"), 60'000);
    // PyTorch is found now, so nothing is downloaded.
    ui_->find<QAction>("fetchTorch")->trigger();
    QVERIFY(ui_->waitForText("setupBanner", "Trainyard runs with PyTorch"));
  }

  void oneClickTrainsAShippedRecipeAndItsRunStartsAnother() {
    const QString before = QDir::currentPath();
    const auto restore = qScopeGuard([&] { QDir::setCurrent(before); });
    QDir::setCurrent(fromPath(scratch_->path()));
    QSignalSpy started(page(), &NewPage::started);
    QVERIFY(ui_->click("allRecipes"));
    QVERIFY(ui_->click("train tiny-pretrain"));
    QVERIFY(ui_->waitUntil([&] { return started.size() == 1; }));
    const fs::path run = scratch_->path() / "runs/tiny-pretrain";
    QCOMPARE(started.first().first().toString(), fromPath(run));

    QVERIFY(ui_->click("newMode"));
    QVERIFY(ui_->click("allRecipes"));
    QVERIFY(ui_->waitUntil([&] { return ui_->find("earlier tiny-pretrain") != nullptr; }));
    ui_->screenshot("start-later");
    QVERIFY(ui_->click("earlier tiny-pretrain"));
    QVERIFY(ui_->waitForText("recipeName", "New recipe"));
    QCOMPARE(ui_->text("output"), fromPath(run) + "-2");
    QCOMPARE(recipe_to_yaml(parse_recipe(ui_->text("yaml").toStdString(), "/")), recipe_to_yaml(read_run_recipe(run)));

    QVERIFY(ui_->click("allRecipes"));
    QVERIFY(ui_->waitUntil([&] { return ui_->find("recent tiny.yaml") != nullptr; }));
    WAIT_COMPARE(ui_->window()->findChildren<QWidget*>("recent tiny.yaml").size(), 1);
    QVERIFY(ui_->click("recent tiny.yaml"));
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
  }

  void everySettingHasAFieldAndNoLabelReadsHtml() {
    QVERIFY(ui_->find("train.seed") == nullptr);
    QVERIFY(ui_->click("moreSettings"));
    for (const Setting& setting : settings())
      QVERIFY2(ui_->find(QString::fromStdString(setting.key)), setting.key.c_str());
    for (const QLabel* label : ui_->window()->findChildren<QLabel*>()) {
      QVERIFY2(label->textFormat() == Qt::PlainText, qPrintable(label->text()));
    }
  }

  void searchFindsACollapsedSetting() {
    ui_->type("settingSearch", "random seed");
    QCOMPARE(ui_->text("train.seed"), "42");
    QCOMPARE(ui_->text("train.epochs"), "");
    ui_->screenshot("search");
    ui_->type("settingSearch", "rslora");
    QCOMPARE(ui_->text("searchNote"), "model.lora.rslora applies with LoRA.");
    ui_->type("settingSearch", "zzz");
    VERIFY_CONTAINS(ui_->text("searchNote"), "No setting matches");
    ui_->type("settingSearch", "");
    QCOMPARE(ui_->text("train.epochs"), "2");
    QCOMPARE(ui_->text("train.seed"), "");
  }

  void searchFindsDoraAndTheBalanceLossByTheirNamesInPython() {
    ui_.emplace(fromPath(scratch_->write(
        "experts.yaml", "model: {source: 'preset:tiny-qwen3-moe', lora: {dora: true}, balance_loss: 0.001}\n")));
    QVERIFY(ui_->waitForText("model.source", "tiny-qwen3-moe"));
    ui_->type("settingSearch", "router_aux_loss_coef");
    QCOMPARE(ui_->text("model.balance_loss"), "0.001");
    ui_->type("settingSearch", "use_dora");
    QVERIFY(ui_->find("model.lora.dora")->isVisible());
    ui_->type("settingSearch", "model.");
    ui_->screenshot("model-settings");
  }

  void theFirstFormShowsWhatMattersAndWhatIsSet() {
    const auto isShown = [&](const char* key) { return ui_->find(key) != nullptr && ui_->find(key)->isVisible(); };
    page()->open(
        fromPath(scratch_->write("limited.yaml",
                                 "model: {source: preset:tiny-llama}\n"
                                 "data: {train: train.jsonl, validation_fraction: 0.1}\n"
                                 "train: {max_steps: 5}\noptimizer: {momentum: 0.5}\nparallel: {device: cpu}\n")));
    QVERIFY(ui_->waitForText("recipeName", "limited.yaml"));
    for (const char* key :
         {"data.validation_fraction", "data.columns", "model.template", "model.quantize", "train.max_steps"}) {
      QVERIFY2(isShown(key), key);
    }
    for (const char* key : {"parallel.ranks", "parallel.zero", "schedule.warmup_steps"}) QVERIFY2(!isShown(key), key);
    VERIFY_CONTAINS(ui_->find<QLineEdit>("data.validation")->placeholderText(), "split");
    VERIFY_CONTAINS(ui_->text("optimizer.momentum note"), "no effect");
    ui_->screenshot("first-form");
    ui_->type("train.max_steps", "0");
    QCoreApplication::processEvents();
    QVERIFY(isShown("train.max_steps"));
  }

  void anotherRecipeOpensAtTheTop() {
    QScrollBar* bar = ui_->find<QScrollArea>("settingsArea")->verticalScrollBar();
    WAIT_VERIFY(bar->maximum() > 0);
    bar->setValue(bar->maximum());
    page()->open(fromPath(scratch_->write("other.yaml", read_file(toPath(recipe_)))));
    QVERIFY(ui_->waitForText("recipeName", "other.yaml"));
    QCOMPARE(bar->value(), 0);
  }

  void untickingLoraDropsItsLearningRateAndQuantization() {
    QVERIFY(ui_->click("model.lora"));
    QVERIFY(ui_->choose("model.quantize", "nf4"));
    const QString before = ui_->text("yaml");
    QVERIFY(ui_->click("model.lora"));
    QCOMPARE(ui_->text("optimizer.lr"), "auto");
    VERIFY_CONTAINS(ui_->text("newBanner"), "0.001 was chosen for LoRA");
    QCOMPARE(ui_->disabledReason("start"), "");
    QVERIFY(ui_->click("undo"));
    QCOMPARE(ui_->text("yaml"), before);
    QCOMPARE(ui_->text("newBanner"), "");
  }

  void aSettingsErrorIsShownOnlyAtItsField() {
    ui_->type("data.columns", "{promt: a}");
    QVERIFY(ui_->waitForText("data.columns note", "Did you mean prompt?"));
    QVERIFY(ui_->waitForText("planNote", "Fix the recipe"));
    QCOMPARE(ui_->text("yaml note"), "");
    ui_->clickTab("recipeTabs", "Data");
    WAIT_VERIFY(ui_->text("dataBanner").contains("Did you mean prompt?"));
    QVERIFY(ui_->waitForText("planNote", "Fix the recipe"));
  }

  void searchFindsSettingsByCommonTerms() {
    for (const auto& [query, key] :
         {std::pair("gpu", "parallel.ranks"), std::pair("GPU", "parallel.device"), std::pair("lr", "optimizer.lr"),
          std::pair("learning rate", "optimizer.lr"), std::pair("epochs", "train.epochs"),
          std::pair("vram", "train.recompute"), std::pair("gradient checkpointing", "train.recompute")}) {
      ui_->type("settingSearch", query);
      QVERIFY2(ui_->find(key)->isVisibleTo(ui_->window()), query);
      QVERIFY2(!ui_->find("generate.prompts")->isVisibleTo(ui_->window()), query);
    }
    // This recipe trains on the CPU, so the list of GPUs has no field.
    ui_->type("settingSearch", "gpu");
    VERIFY_CONTAINS(ui_->text("searchNote"), "parallel.devices applies");
  }

  void aDeepSpeedConfigReplacesWhatItContradicts() {
    const QString before = ui_->text("yaml");
    const auto config = scratch_->write("ds.json", R"({"train_batch_size": 8, "optimizer": {"type": "SGD"}})");
    page()->usePath("deepspeed", fromPath(config));
    QVERIFY(ui_->waitForText("train.batch_size", "8"));
    // The form adds the field once the recipe sets it.
    QTRY_VERIFY_WITH_TIMEOUT(ui_->find<QComboBox>("optimizer.type") != nullptr, 60000);
    QTRY_COMPARE(ui_->find<QComboBox>("optimizer.type")->currentText(), "sgd");
    QCOMPARE(ui_->disabledReason("start"), "");
    ui_->type("train.batch_size", "6");
    VERIFY_CONTAINS(ui_->text("train.batch_size note"), "contradicts");
    QVERIFY(ui_->click("undo"));
    QVERIFY(ui_->click("undo"));
    QCOMPARE(ui_->text("yaml"), before);
  }

  void formAndYamlShareOneHistory() {
    const QString before = ui_->text("yaml");
    ui_->type("optimizer.lr", "3e-4");
    QCOMPARE(ui_->text("yaml"), QString(before).replace("lr: 1e-3", "lr: 3e-4"));
    typeInYaml("epochs: 2", "epochs: 11");
    QCOMPARE(ui_->text("train.epochs"), "11");

    QTest::keySequence(ui_->find("yaml"), QKeySequence::Undo);
    QCOMPARE(ui_->text("train.epochs"), "2");
    ui_->find("output")->setFocus();
    QTest::keySequence(ui_->find("output"), QKeySequence::Undo);
    QCOMPARE(ui_->text("yaml"), before);
    QCOMPARE(ui_->text("optimizer.lr"), "0.001");
    QCOMPARE(ui_->text("recipeName"), "tiny.yaml");
    QVERIFY(ui_->click("redo"));
    QVERIFY(ui_->click("redo"));
    QCOMPARE(ui_->text("train.epochs"), "11");
    VERIFY_CONTAINS(ui_->disabledReason("redo"), "nothing to redo");
  }

  void yamlErrorShowsAtItsLineAndItsField() {
    typeInYaml("epochs: 2", "epochs: two");
    VERIFY_CONTAINS(ui_->text("yaml note"), "Line 5: [train.epochs]");
    VERIFY_CONTAINS(ui_->text("train.epochs note"), "two");
    QCOMPARE(ui_->text("train.epochs"), "two");
    ui_->screenshot("bad-yaml");
    ui_->type("train.epochs", "3");
    QCOMPARE(ui_->text("yaml note"), "");

    typeInYaml("epochs: 3", "epochs: [3");
    VERIFY_CONTAINS(ui_->disabledReason("start"), "not valid YAML");
    ui_->type("train.batch_size", "5");
    VERIFY_CONTAINS(ui_->text("train.batch_size note"), "Fix line");
  }

  void saveKeepsCommentsAndLineEndingsAndAsksBeforeOverwritingAChangedFile() {
    const std::string text =
        "# Mine\r\nmodel:\r\n  source: preset:tiny-llama\r\n\r\ndata:\r\n"
        "  train: train.jsonl  # ours\r\n  max_length: 128  # enough\r\n";
    const fs::path file = scratch_->write("mine.yaml", text);
    page()->open(fromPath(file));
    QVERIFY(ui_->waitForText("recipeName", "mine.yaml"));
    ui_->type("data.max_length", "64");
    QVERIFY(ui_->click("saveRecipe"));
    QVERIFY(ui_->waitUntil([&] { return !page()->hasUnsavedEdits(); }));
    QCOMPARE(QString::fromStdString(read_file(file)), QString::fromStdString(text).replace("128", "64"));

    scratch_->write("mine.yaml", text + "# Theirs\r\n");
    ui_->type("data.max_length", "32");
    QVERIFY(ui_->click("saveRecipe"));
    QVERIFY(ui_->waitUntil([&] { return ui_->dialog() != nullptr; }));
    QVERIFY(read_file(file).ends_with("# Theirs\r\n"));
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitUntil([&] { return !page()->hasUnsavedEdits(); }));
    QCOMPARE(read_recipe(file).data.max_length, 32);
  }

  void saveAsInAnotherFolderNamesTheSameFiles() {
    const fs::path copy = scratch_->write("sub/other", "").parent_path() / "copy.yaml";
    QVERIFY(ui_->click("saveAs"));
    QVERIFY(ui_->dialog() != nullptr);
    ui_->find<QLineEdit>("fileNameEdit")->setText(fromPath(copy));
    ui_->dialog()->accept();
    QVERIFY(ui_->waitForText("recipeName", "copy.yaml"));
    QCOMPARE(ui_->text("data.train"), "../train.jsonl");
    QCOMPARE(recipe_to_yaml(read_recipe(copy)), recipe_to_yaml(read_recipe(toPath(recipe_))));
  }

  void badSettingIsMarkedWhileTyping() {
    ui_->type("optimizer.lr", "1e-5x");
    VERIFY_CONTAINS(ui_->text("optimizer.lr note"), "1e-5x");
    VERIFY_CONTAINS(ui_->disabledReason("start"), "optimizer.lr");
    ui_->type("train.epochs", "7");
    QCOMPARE(ui_->text("optimizer.lr"), "1e-5x");
    ui_->screenshot("bad-setting");

    ui_->type("optimizer.lr", "0.25");
    QCOMPARE(ui_->disabledReason("start"), "");
    const Recipe shown = parse_recipe(ui_->text("yaml").toStdString(), "/");
    QCOMPARE(shown.optimizer.lr, 0.25);
    QCOMPARE(shown.train.epochs, 7);
  }

  void hiddenFieldDropsItsError() {
    QVERIFY(ui_->click("model.lora"));
    ui_->type("model.lora.rank", "0");
    VERIFY_CONTAINS(ui_->disabledReason("start"), "model.lora.rank");
    QVERIFY(ui_->click("model.lora"));
    QCOMPARE(ui_->disabledReason("start"), "");
  }

  void planShowsAutomaticValues() {
    ui_->type("train.batch_size", "auto");
    QVERIFY(ui_->waitForText("auto train.batch_size", "Batch size: 2"));
  }

  void planFollowsEdits() {
    QSignalSpy commands(&CommandLog::instance(), &CommandLog::ran);
    const auto* steps = ui_->find<Tile>("planSteps");
    QVERIFY(ui_->waitUntil([&] { return steps->value() == "12"; }));
    ui_->type("train.epochs", "5");
    QCOMPARE(ui_->text("planFitStatus"), "Out of date");
    QVERIFY(ui_->waitForText("planFitStatus", "Fits"));
    QCOMPARE(steps->value(), "30");
    QVERIFY(!ui_->text("planParts").contains("Weights 0 B"));
    QVERIFY(commands.isEmpty());

    QVERIFY(ui_->click("check"));
    VERIFY_CONTAINS(ui_->disabledReason("start"), "Checking");
    QVERIFY(ui_->waitUntil([&] { return !commands.isEmpty(); }));
    VERIFY_CONTAINS(commands.first().first().toString(), "trainyard check " + recipe_ + " train.epochs=5");
  }

  void livePlanDoesNotDownload() {
    ui_->type("model.source", "nobody/nothing");
    QVERIFY(ui_->waitForText("planNote", "“Check” to download"));
    QCOMPARE(ui_->text("model.source note"), "");
  }

  void makeItFitSaysWhatItChangedAndCanBeUndone() {
    // At 16 bytes per parameter the model needs twice the memory; frozen in bf16 it needs a quarter.
    ui_->type("model.source", describeModel(usable_memory_bytes() / 8));
    // Searching for a fit is slow under a sanitizer, and only "Check" has no timeout.
    QVERIFY(ui_->click("check"));
    QVERIFY(ui_->waitForText("planFitStatus", "Does not fit"));
    ui_->screenshot("misfit");
    const QString before = ui_->text("yaml");
    QVERIFY(ui_->click("fit"));
    VERIFY_CONTAINS(ui_->text("newBanner"), "LoRA: on");
    QVERIFY(ui_->waitForText("planFitStatus", "Fits"));
    ui_->screenshot("fitted");
    QVERIFY(ui_->click("undoFit"));
    QCOMPARE(ui_->text("yaml"), before);
    QCOMPARE(ui_->text("newBanner"), "");

    ui_->type("model.source", describeModel(usable_memory_bytes() * 4));
    QVERIFY(ui_->click("check"));
    QVERIFY(ui_->waitForText("planFitError", "No setting makes it fit"));
    VERIFY_CONTAINS(ui_->disabledReason("fit"), "No setting");
  }

  void queueTakesTheEditedRecipe() {
    QSignalSpy queued(page(), &NewPage::queued);
    ui_->type("train.epochs", "1");
    QVERIFY(ui_->click("enqueue"));
    QVERIFY(ui_->waitUntil([&] { return queued.size() == 1; }));
    const fs::path run = toPath(queued.first().first().toString());
    QCOMPARE(read_run_recipe(run).train.epochs, 1);
    QVERIFY(!page()->hasUnsavedEdits());  // The run has them.
    QVERIFY(ui_->waitUntil([&] { return read_status(run).state == RunState::kFinished; }));
  }

  void errorInAFilteredSettingRevealsItsField() {
    ui_->type("model.template", "missing.jinja");
    ui_->type("settingSearch", "epochs");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("model.template note", "missing.jinja"));
    ui_->screenshot("refused-setting");
    QVERIFY(!fs::exists(scratch_->path() / "run"));
  }

  void malformedRowIsABannerWithItsLine() {
    File::append(scratch_->path() / "train.jsonl").write("{broken\n");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("newBanner", "train.jsonl:25"));
    QCOMPARE(ui_->disabledReason("start"), "");
  }

  void existingRunFolderIsReplacedByAFreeName() {
    scratch_->write("run/metrics.jsonl", "");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("output", "/run-2"));
    VERIFY_CONTAINS(ui_->text("newBanner"), "already in use");
  }

  void closingAsksAboutEdits() {
    ui_->type("train.epochs", "9");
    QVERIFY(!ui_->window()->close());
    ui_->screenshot("unsaved");
    answer(QMessageBox::Cancel);
    QCOMPARE(ui_->text("train.epochs"), "9");

    QVERIFY(!ui_->window()->close());
    answer(QMessageBox::Save);
    QVERIFY(ui_->waitUntil([&] { return !ui_->window()->isVisible(); }));
    QCOMPARE(read_recipe(toPath(recipe_)).train.epochs, 9);
  }

 private:
  NewPage* page() { return ui_->window()->findChild<NewPage*>(); }

  void typeInYaml(const QString& old, const QString& replacement) {
    auto* view = ui_->find<QPlainTextEdit>("yaml");
    view->setFocus();
    view->moveCursor(QTextCursor::Start);
    QVERIFY(view->find(old));
    QTest::keyClicks(view, replacement);
  }

  /// Writes a model folder without weights, for a Llama with about this many parameters.
  QString describeModel(std::int64_t parameters) {
    constexpr std::int64_t kLayers = 32;
    const auto width = static_cast<std::int64_t>(std::sqrt(parameters / kLayers / 16) / 128) * 128;
    const fs::path folder = scratch_->path() / std::to_string(parameters);
    fs::create_directory(folder);
    TextFormat::load({}, "chatml").save(folder);
    replace_file(folder / "config.json", json_document({{"model_type", "llama"},
                                                        {"hidden_size", width},
                                                        {"intermediate_size", 4 * width},
                                                        {"num_hidden_layers", kLayers},
                                                        {"num_attention_heads", width / 128},
                                                        {"max_position_embeddings", 1024},
                                                        {"vocab_size", 512}}));
    return fromPath(folder);
  }

  void answer(QMessageBox::StandardButton button) {
    const auto* question = qobject_cast<QMessageBox*>(ui_->dialog());
    QVERIFY(question != nullptr);
    QTest::mouseClick(question->button(button), Qt::LeftButton);
  }

  std::optional<testing::Scratch> scratch_;
  QString recipe_;
  std::optional<Driver> ui_;
};

TRAINYARD_TEST(NewPageTest)

}  // namespace trainyard

#include "new_page_test.moc"
