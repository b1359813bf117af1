#include <QAction>
#include <QTest>

#include "support/registry.h"
#include "support/scratch.h"
#include "ui/editor/gpu_picker.h"
#include "ui/recipes/recipe_draft.h"

namespace trainyard {

class RecipeDraftTest : public QObject {
  Q_OBJECT
 private slots:
  void init() { draft_.reset(QString(kYaml), "/recipes", "/runs/mine"); }

  void omittedLrShowsAsAutoAndCanBeResetToAuto() {
    QCOMPARE(draft_.text("optimizer.lr"), "auto");
    draft_.edit("optimizer.lr", "0.5");
    QCOMPARE(draft_.recipe().optimizer.lr, 0.5);
    draft_.edit("optimizer.lr", "-1");
    QVERIFY(!draft_.error("optimizer.lr").isEmpty());
    draft_.edit("optimizer.lr", "auto");
    QCOMPARE(draft_.disabledReason(), "");
    QCOMPARE(draft_.text("optimizer.lr"), "auto");
  }

  void undoOfRejectedTextKeepsEarlierEdits() {
    draft_.edit("train.epochs", "7");
    draft_.edit("train.seed", "x");
    draft_.undo();
    QCOMPARE(draft_.disabledReason(), "");
    QCOMPARE(draft_.recipe().train.epochs, 7);
    draft_.undo();
    QCOMPARE(draft_.yaml(), kYaml);
    QVERIFY(!draft_.canUndo());
  }

  void proposedOutputStaysOutOfTheYamlUntilTheUserNamesOne() {
    draft_.proposeOutput("/runs/mine-2");
    draft_.edit("train.epochs", "7");
    QCOMPARE(draft_.text("output"), "/runs/mine-2");
    QVERIFY(!draft_.yaml().contains("output"));
    draft_.editYaml(draft_.yaml() + "output: there\n", 0);
    QCOMPARE(draft_.text("output"), "there");
  }

  void everyHalfTypedRecipeCanBeReadAndEdited() {
    const QString complete =
        "# a\nmodel: {source: 'm', lora: {rank: x}}\ndata:\n  train:\n  - \"a\"\n  columns: {a: b}\n"
        "? [k]\n: v\ngenerate:\n  prompts: |\n    p\ntrain: &t {epochs}\noptimizer: *t\n";
    for (int length = 0; length <= complete.size(); ++length) {
      draft_.editYaml(complete.left(length), 0);
      draft_.edit("train.epochs", "9");
      QVERIFY2(draft_.isRejected("train.epochs") || draft_.recipe().train.epochs == 9, qPrintable(draft_.yaml()));
    }
  }

  void pickedGpusBecomeTheDevices() {
    draft_.edit("parallel.ranks", "2");
    GpuPicker picker(&draft_);
    picker.showHardware({.gpus = std::vector<Gpu>(3, {24'000'000'000, 86})}, 8);
    const auto gpu = [&](int number) { return picker.findChild<QAction*>("GPU " + QString::number(number)); };
    QVERIFY(gpu(0)->isChecked() && gpu(1)->isChecked() && !gpu(2)->isChecked());

    gpu(2)->trigger();
    QCOMPARE(draft_.text("parallel.ranks"), "auto");
    gpu(0)->trigger();
    QCOMPARE(draft_.text("parallel.devices"), "[1, 2]");
    gpu(1)->trigger();
    gpu(2)->trigger();
    QVERIFY2(gpu(2)->isChecked(), "The last GPU stays.");

    picker.findChild<QAction*>("CPU")->trigger();
    QCOMPARE(draft_.text("parallel.device"), "cpu");
    QVERIFY(!gpu(2)->isChecked());
    gpu(0)->trigger();
    QCOMPARE(draft_.text("parallel.device") + draft_.text("parallel.devices"), "cuda[0]");
  }

 private:
  static constexpr auto kYaml = "model: {source: m}\ndata: {train: rows.jsonl}\n";
  RecipeDraft draft_;
};

TRAINYARD_TEST(RecipeDraftTest)

}  // namespace trainyard

#include "recipe_draft_test.moc"
