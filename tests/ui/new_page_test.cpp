#include <QAbstractButton>
#include <QFileDialog>
#include <QLabel>
#include <QMessageBox>
#include <QTest>

#include "base/files.h"
#include "driver.h"
#include "recipe/settings.h"
#include "recipe/yaml.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/models/background.h"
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

  void firstStartShowsAShippedRecipeAndNoRuns() {
    ui_.emplace();
    QVERIFY(ui_->waitForText("recipeName", "quick-start.yaml"));
    VERIFY_CONTAINS(ui_->cell("recipes", 0, 1), "Quick start");
    ui_->photograph("first-start");
    ui_->clickRow("recipes", 2);
    QVERIFY(ui_->waitForText("model.source", "preset:"));

    QVERIFY(ui_->click("runsMode"));
    VERIFY_CONTAINS(ui_->obstacle("pause"), "Choose a run");
    ui_->photograph("no-runs");
    QVERIFY(ui_->click("newRun"));
    VERIFY_CONTAINS(ui_->text("recipeName"), "tiny-pretrain.yaml");
  }

  void everySettingHasAFieldAndNoLabelReadsHtml() {
    for (const Setting& setting : settings())
      QVERIFY2(ui_->find(QString::fromStdString(setting.key)), setting.key.c_str());
    for (const QLabel* label : ui_->window()->findChildren<QLabel*>()) {
      QVERIFY2(label->textFormat() == Qt::PlainText, qPrintable(label->text()));
    }
  }

  void aDeepSpeedConfigFillsTheFields() {
    const auto config =
        scratch_->write("ds.json", R"({"train_micro_batch_size_per_gpu": 2, "optimizer": {"type": "SGD"}})");
    QVERIFY(ui_->click("moreSettings"));
    ui_->type("deepspeed", fromPath(config));
    QCOMPARE(ui_->text("train.batch_size"), "auto");
    QCOMPARE(ui_->text("optimizer.lr"), "0.001");
  }

  void badSettingIsMarkedWhileTyping() {
    ui_->type("optimizer.lr", "1e-5x");
    VERIFY_CONTAINS(ui_->text("optimizer.lr note"), "1e-5x");
    VERIFY_CONTAINS(ui_->obstacle("start"), "optimizer.lr");
    ui_->type("train.epochs", "7");
    QCOMPARE(ui_->text("optimizer.lr"), "1e-5x");
    ui_->photograph("bad-setting");

    ui_->type("optimizer.lr", "0.25");
    QCOMPARE(ui_->obstacle("start"), "");
    const Recipe shown = parse_recipe(ui_->text("yaml").toStdString(), "/");
    QCOMPARE(shown.optimizer.lr, 0.25);
    QCOMPARE(shown.train.epochs, 7);
  }

  void defaultRateFollowsLora() {
    ui_->type("optimizer.lr", "2e-5");
    QVERIFY(ui_->click("model.lora"));
    QCOMPARE(ui_->text("optimizer.lr").toDouble(), 2e-4);
    ui_->type("model.lora.rank", "0");
    QVERIFY(!ui_->obstacle("start").isEmpty());
    ui_->type("optimizer.lr", "0.5");
    QVERIFY(ui_->click("model.lora"));
    QCOMPARE(ui_->text("optimizer.lr"), "0.5");
    QCOMPARE(ui_->obstacle("start"), "");
  }

  void checkShowsThePlanOfTheEditedRecipe() {
    ui_->type("train.epochs", "5");
    QVERIFY(ui_->click("check"));
    const auto* steps = ui_->find<Tile>("planSteps");
    QVERIFY(ui_->waitUntil([&] { return steps->isVisible(); }));
    QCOMPARE(steps->figure(), "30");
    QVERIFY(!ui_->text("planParts").contains(QString("Weights 0 B").replace(' ', QChar::Nbsp)));
    ui_->type("train.epochs", "6");
    QVERIFY(!steps->isVisible());
  }

  void refusalOfAFoldedSettingOpensItsField() {
    QVERIFY(ui_->click("moreSettings"));
    ui_->type("model.template", "missing.jinja");
    QVERIFY(ui_->click("moreSettings"));
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("model.template note", "missing.jinja"));
    ui_->photograph("refused-setting");
    QVERIFY(!fs::exists(scratch_->path() / "run"));
  }

  void malformedRowIsABannerWithItsLine() {
    File::append(scratch_->path() / "train.jsonl").write("{broken\n");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("newBanner", "train.jsonl:25"));
    QCOMPARE(ui_->obstacle("start"), "");
  }

  void takenOutputGivesWayToAFreeName() {
    scratch_->write("run/metrics.jsonl", "");
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("output", "/run-2"));
    VERIFY_CONTAINS(ui_->text("newBanner"), "is taken");
  }

  void closingAsksAboutEdits() {
    ui_->type("train.epochs", "9");
    QVERIFY(!ui_->window()->close());
    ui_->photograph("unsaved");
    answer(QMessageBox::Cancel);
    QCOMPARE(ui_->text("train.epochs"), "9");

    QVERIFY(!ui_->window()->close());
    answer(QMessageBox::Save);
    QVERIFY(ui_->waitUntil([&] { return qobject_cast<QFileDialog*>(ui_->dialog()) != nullptr; }));
    ui_->photograph("save-as");
    const fs::path copy = scratch_->path() / "copy.yaml";
    ui_->type("fileNameEdit", fromPath(copy));
    QTest::keyClick(ui_->find("fileNameEdit"), Qt::Key_Return);
    QVERIFY(ui_->waitUntil([&] { return !ui_->window()->isVisible(); }));
    QCOMPARE(read_recipe(copy).train.epochs, 9);
    QCOMPARE(read_recipe(toPath(recipe_)).train.epochs, 2);
  }

 private:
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
