#include <QAbstractItemView>
#include <QApplication>
#include <QDialog>
#include <QTest>

#include "base/files.h"
#include "driver.h"
#include "made_runs.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/run_folder.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/charts/chart.h"
#include "ui/charts/readout.h"
#include "ui/pages/export_dialog.h"
#include "ui/pages/resume_dialog.h"
#include "ui/support/background.h"
#include "ui/widgets/tile.h"

// Tests what the Runs page says of a run that is validated from step 0, on synthetic run folders.

namespace trainyard {
namespace {

MetricsRow validation(std::int64_t step, double loss, double exact) {
  return {.step = step, .epoch = 1, .split = Split::kValidation, .loss = loss, .values = {{"exact", exact}}};
}

MetricsRow training(std::int64_t step) {
  const auto done = static_cast<double>(step);
  return {.step = step,
          .epoch = 1,
          .loss = 4 / done,
          .tokens = 100,
          .seconds = 2,
          .values = {{"lr", 1e-5 * done}, {"accuracy", done / 13}, {"grad_norm", 1 / done}, {"peak_bytes", 1e9}}};
}

}  // namespace

class WatchTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    run_ = fromPath(scratch_->path() / "run");
    testing::makeRun(run_, 0, training, {"eval.scorers=exact", "data.validation_fraction=0.2"});
    append(validation(0, 3, 0.1));
    ui_.emplace(run_);
    WAIT_COMPARE(tile("leadTile"), "Validation loss: 3.0000, before training");
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void stepZeroIsShownBeforeAnyTraining() {
    QCOMPARE(tile("scoreTile"), "Exact match: 10.0%, before training");
    for (const char* axis : {"byTokens", "byTime", "byStep"}) {
      QVERIFY(ui_->click(axis));
      WAIT_COMPARE(ui_->drawing("lossChart").validation, QPolygonF() << QPointF(0, 3));
      ui_->hoverChart("lossChart", 0);
      QCOMPARE(readout().value(1), "run\t\t\t3.0000");
    }
    ui_->screenshot("step-zero");
  }

  void theBigNumbersAreValidationsAndTheirChange() {
    train();
    QCOMPARE(tile("scoreTile"), "Exact match: 75.0%, +65.0 points since step 0");
    QCOMPARE(tile("lrTile"), "Learning rate: 1.20e-4, peak 1.20e-4");

    QVERIFY(ui_->click("byTokens"));
    WAIT_COMPARE(ui_->drawing("exactChart").validation.value(2), QPointF(1200, 0.75));
    ui_->hoverChart("exactChart", 500);
    QCOMPARE(readout().value(0).section('\t', 0, 0), "Step 6");
    QCOMPARE(readout().value(1), "run\t\t\t50.0%");
    ui_->hoverChart("lossChart", 0);
    QCOMPARE(readout().value(1), "run\t\t\t3.0000");
  }

  void withoutValidationTheLossIsAMeanOfSteps() {
    const QString other = fromPath(scratch_->path() / "other");
    testing::makeRun(other, 20, [](std::int64_t step) { return MetricsRow{.loss = static_cast<double>(step)}; });
    ui_->drop(other);
    WAIT_COMPARE(tile("leadTile"), "Training loss: 15.5000, recent training steps");
  }

  void everyChartFitsASmallWindowBesideTheDetails() {
    record_event(toPath(run_), "verdict_failed", 12, {{"message", "Stuck. Raise eval.timeout."}});
    record_event(toPath(run_), "evaluated", 12, {{"path", "evaluations/first"}});
    train();
    ui_->clickTab("detailTabs", "Events");
    QCOMPARE(ui_->cell("events", 0, 3), "The results are on the Verdict page, as first.");
    QCOMPARE(ui_->cell("events", 1, 3), "Training finished, but there is no verdict. Stuck. Raise “Scorer timeout”.");
    ui_->clickTab("detailTabs", "Settings");
    const auto* settings = ui_->find<QAbstractItemView>("settings");
    for (const QSize size : {QSize(1280, 800), QSize(1024, 700)}) {
      ui_->window()->resize(size);
      QTest::qWait(50);
      QCOMPARE(ui_->window()->size(), size);
      const QList<Chart*> charts = ui_->window()->findChildren<Chart*>();
      QCOMPARE(charts.size(), 7);
      for (const Chart* chart : charts)
        QVERIFY(chart->isVisible() && chart->height() >= chart->minimumSizeHint().height());
      QVERIFY(settings->viewport()->height() >= 6 * settings->visualRect(settings->model()->index(0, 0)).height());
      ui_->screenshot(QString("watch-%1").arg(size.width()));
    }
    QStringList first;
    for (int row = 0; row < 6; ++row) first += ui_->cell("settings", row, 0);
    first.sort();
    QCOMPARE(first, QStringList({"data.train", "data.validation_fraction", "eval.scorers", "model.source",
                                 "optimizer.lr", "output"}));
  }

  void theListKeepsItsOrderUnderThePointer() {
    WAIT_COMPARE(ui_->rows("runs"), 1);
    QWidget* list = ui_->find<QAbstractItemView>("runs")->viewport();
    QEnterEvent enter({}, {}, {});
    QApplication::sendEvent(list, &enter);
    testing::makeRun(fromPath(scratch_->path() / "newer"), 1, training);
    WAIT_COMPARE(ui_->rows("runs"), 2);
    QCOMPARE(ui_->cell("runs", 0, 0), "run");
    QEvent leave(QEvent::Leave);
    QApplication::sendEvent(list, &leave);
    QCOMPARE(ui_->cell("runs", 0, 0), "newer");
  }

  void returnAcceptsADialogAndNeverCancelsIt() {
    const RunSnapshot run{.path = run_, .recipe = read_run_recipe(toPath(run_))};
    QWidget* parent = ui_->window();
    for (QDialog* dialog : std::initializer_list<QDialog*>{new ExportDialog(run, 1, parent),
                                                           new ResumeDialog(run, {}, run_ + "-2", parent),
                                                           new ChangeDialog(run, parent)}) {
      dialog->setAttribute(Qt::WA_DeleteOnClose, false);
      dialog->open();
      dialog->activateWindow();
      WAIT_VERIFY(dialog->focusWidget() != nullptr);
      if (qobject_cast<ChangeDialog*>(dialog) != nullptr) {
        QTest::keyClick(dialog->focusWidget(), Qt::Key_Return);
        QVERIFY2(dialog->isVisible(), "Nothing has been changed yet.");
        ui_->type("optimizer.lr", "0.5");
      }
      QTest::keyClick(dialog->focusWidget(), Qt::Key_Return);
      QCOMPARE(dialog->result(), QDialog::Accepted);
    }
  }

 private:
  void append(const MetricsRow& row) {
    File::append(toPath(run_) / run_files::kMetrics).write(json_line(to_json(row)) + "\n");
  }

  void train() {
    for (int step = 1; step <= 12; ++step) {
      append(training(step));
      if (step % 6 == 0) append(step == 6 ? validation(6, 1, 0.5) : validation(12, 0.5, 0.75));
    }
    ui_.emplace(run_);  // Sooner than the next poll of an ended run.
    WAIT_COMPARE(tile("leadTile"), "Validation loss: 0.5000, -2.5000 since step 0");
  }

  QString tile(const char* name) {
    const auto* found = ui_->find<Tile>(name);
    return found->title() + ": " + found->value() + ", " + found->note();
  }

  QStringList readout() { return ui_->find<Readout>("readout")->lines(); }

  std::optional<testing::Scratch> scratch_;
  QString run_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(WatchTest)

}  // namespace trainyard

#include "watch_test.moc"
