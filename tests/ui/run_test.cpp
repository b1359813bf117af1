#include <QAbstractItemView>
#include <QApplication>
#include <QDir>
#include <QProcess>
#include <QTest>
#include <QWheelEvent>
#include <csignal>

#include "base/files.h"
#include "base/system.h"
#include "driver.h"
#include "run/checkpoints.h"
#include "run/run_reader.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/charts/chart.h"
#include "ui/models/background.h"
#include "ui/models/invocation.h"
#include "ui/widgets/tile.h"

// The real window against the real engine. $TRAINYARD_UI_RECIPE gives wholeLifeOfARun() another recipe, of two epochs
// with validation data and steps of a second or more. $TRAINYARD_UI_KEEP names a new folder that keeps its runs (run
// and run-2), its exports (hf, peft, gguf) and screenshots.

namespace trainyard {
namespace {

/// So many that the tiny run cannot end before it is stopped.
constexpr auto kEndlessEpochs = "1000000";

/// Whether the curve has a point for each row, or for `enough` of them, and each point is its row's value.
bool depicts(const QPolygonF& curve, const std::vector<MetricsRow>& rows, qsizetype enough,
             const std::function<double(const MetricsRow&)>& value) {
  for (const QPointF& point : curve) {
    const auto row = std::ranges::find(rows, static_cast<std::int64_t>(point.x()), &MetricsRow::step);
    if (row == rows.end() || static_cast<float>(value(*row)) != point.y()) return false;
  }
  return curve.size() >= std::min<qsizetype>(std::ssize(rows), enough);
}

RunReader recordOf(const fs::path& run) {
  RunReader reader(run);
  reader.poll();
  return reader;
}

}  // namespace

class RunTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    folder_ = scratch_->path();
    run_ = folder_ / "run";
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void wholeLifeOfARun() {
    if (const QString keep = qEnvironmentVariable("TRAINYARD_UI_KEEP"); !keep.isEmpty()) {
      folder_ = toPath(QDir(keep).absolutePath());
      run_ = folder_ / "run";
      QVERIFY2(!fs::exists(run_), "TRAINYARD_UI_KEEP holds a run already.");
    }
    for (const auto stage : {&RunTest::editAndStart, &RunTest::pauseSaveAndContinue, &RunTest::closeAndReattach,
                             &RunTest::stopInALaterEpoch, &RunTest::branchFromTheFirstEpoch, &RunTest::exportTheBranch,
                             &RunTest::readTheCharts}) {
      (this->*stage)();
      if (QTest::currentTestFailed()) return;
    }
  }

  void failedRunSaysWhyAndResumesInPlace() {
    ui_.emplace(testing::writeTinyRecipe(fromPath(folder_), 1));
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
    ui_->type("train.epochs", kEndlessEpochs);
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitUntil([&] { return ui_->rows("checkpoints") > 0; }));

    QCOMPARE(::kill(static_cast<pid_t>(read_status(run_).pids.at(0)), SIGKILL), 0);
    QVERIFY(ui_->waitForText("runBanner", "Rank 0 was killed by signal 9"));
    QCOMPARE(ui_->text("runState"), "Failed");
    VERIFY_CONTAINS(ui_->obstacle("stop"), "has ended");
    QVERIFY(ui_->click("showLog"));
    QVERIFY(ui_->find("log")->isVisible());
    ui_->photograph("failed");
    const QWidget* chart = ui_->find("lossChart");
    const int squeezed = chart->height();
    QVERIFY(ui_->click("details"));
    QTRY_VERIFY(chart->height() > squeezed + 50);

    const Position last = list_checkpoints(run_).back().position;
    QVERIFY(ui_->waitUntil([&] { return ui_->cell("checkpoints", 0, 3).toLongLong() == last.step; }));
    QVERIFY(ui_->click("resume"));
    QTRY_VERIFY(ui_->dialog() != nullptr);
    ui_->type("train.epochs", QString::number(last.epoch));
    VERIFY_CONTAINS(ui_->obstacle("accept"), "Raise the epochs");
    ui_->type("train.epochs", QString::number(last.epoch + 1));
    ui_->type("optimizer.lr", "0.0005");
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("runState", "Finished"));
    QCOMPARE(ui_->text("runName"), "run");
    QCOMPARE(ui_->text("runBanner"), "");
    QCOMPARE(read_status(run_).step, last.step + 6);
    QCOMPARE(recordOf(run_).train().back().lr.value_or(0), 0.0005);
  }

  void runFromATerminalAppearsAndItsExportOutlivesTheWindow() {
    ui_.emplace();
    QVERIFY(ui_->click("checkpointsMode"));
    const QString recipe = testing::writeTinyRecipe(fromPath(folder_), 1);
    QCOMPARE(QProcess::execute(fromPath(sibling_program("trainyard")), {"train", recipe, "--detach"}), 0);
    QVERIFY(ui_->waitForText("runState", "Finished"));

    QVERIFY(ui_->click("export"));
    ui_->type("destination", fromPath(folder_));
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("exportBanner", "exists already"));

    ui_->clickRow("checkpoints", 1);
    QVERIFY(ui_->click("export"));
    QVERIFY(ui_->choose("dtype", "bf16"));
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->window()->close());
    ui_.reset();
    QTRY_VERIFY_WITH_TIMEOUT(qApp->findChildren<Invocation*>().isEmpty(), 120'000);
    QCOMPARE(read_json(folder_ / "run-step-6-hf/config.json").value("dtype", ""), "bfloat16");
  }

 private:
  QPolygonF raw(const char* chart) { return ui_->drawing(chart).train.raw; }
  double viewEnd(const char* chart) { return ui_->find<Chart>(chart)->view().to; }
  bool waitToSeeStep(std::int64_t step) {
    return ui_->waitUntil([&] { return raw("lossChart").boundingRect().right() >= static_cast<double>(step); });
  }

  void editAndStart() {
    const QString given = qEnvironmentVariable("TRAINYARD_UI_RECIPE");
    const QString recipe = given.isEmpty() ? testing::writeTinyRecipe(fromPath(scratch_->path()), 2) : given;
    const std::string original = read_file(toPath(recipe));
    ui_.emplace(recipe);
    QVERIFY(ui_->waitForText("recipeName", QFileInfo(recipe).fileName()));
    ui_->type("output", fromPath(run_));
    if (given.isEmpty()) ui_->type("train.epochs", kEndlessEpochs);
    QVERIFY(ui_->click("check"));
    QVERIFY(ui_->waitForText("planParts", "Weights"));
    ui_->photograph("new");

    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("runName", "run"));
    QVERIFY(waitToSeeStep(3));
    QCOMPARE(read_file(toPath(recipe)), original);
    if (given.isEmpty()) QCOMPARE(read_run_recipe(run_).train.epochs, QString(kEndlessEpochs).toInt());
    QCOMPARE(ui_->text("resume"), "Branch…");
  }

  void pauseSaveAndContinue() {
    QVERIFY(ui_->click("pause"));
    QVERIFY(ui_->waitForText("runState", "Paused"));
    const RunStatus paused = read_status(run_);
    QCOMPARE(paused.state, RunState::kPaused);

    QVERIFY(ui_->click("save"));
    QVERIFY(ui_->waitUntil([&] { return ui_->obstacle("save").isEmpty(); }));
    QCOMPARE(list_checkpoints(run_).back().position.step, paused.step);
    QVERIFY(ui_->waitUntil([&] { return !ui_->marks(Mark::kCheckpoint).isEmpty(); }));
    QCOMPARE(recordOf(run_).train().back().step, paused.step);
    QCOMPARE(ui_->find<Tile>("lossTile")->figure(), QString::number(recordOf(run_).train().back().loss, 'f', 4));
    ui_->photograph("paused");

    QCOMPARE(ui_->text("pause"), "Continue");
    QVERIFY(ui_->click("pause"));
    QVERIFY(waitToSeeStep(paused.step + 1));
  }

  void closeAndReattach() {
    QVERIFY(ui_->window()->close());
    ui_.reset();
    const std::int64_t closedAt = read_status(run_).step;
    QTRY_VERIFY_WITH_TIMEOUT(read_status(run_).step > closedAt, 300'000);

    ui_.emplace();
    QVERIFY(ui_->waitForText("runState", "Running"));
    QVERIFY(waitToSeeStep(closedAt + 1));
    QVERIFY(raw("lossChart").first().x() < static_cast<double>(closedAt));
    ui_->window()->resize(1280, 800);  // The remembered size is cut to fit a small screen.
  }

  void stopInALaterEpoch() {
    QVERIFY(ui_->waitUntil([&] { return read_status(run_).epoch > 1; }));
    std::vector<std::string> notices;
    QVERIFY(waitToSeeStep(find_checkpoint(run_, "epoch:1", notices).position.step + 1));
    ui_->photograph("running");
    QVERIFY(ui_->click("stop"));
    QVERIFY(ui_->waitForText("runState", "Stopped"));
    const RunStatus stopped = read_status(run_);
    QVERIFY(stopped.pids.empty());
    QCOMPARE(list_checkpoints(run_).back().position.step, stopped.step);
  }

  void branchFromTheFirstEpoch() {
    const std::string metrics = read_file(run_ / "metrics.jsonl");
    QVERIFY(ui_->click("resume"));
    QTRY_VERIFY(ui_->dialog() != nullptr);
    QVERIFY(ui_->choose("from", "End of epoch 1 "));
    VERIFY_CONTAINS(ui_->text("outcome"), "branch");
    ui_->type("train.epochs", "2");
    ui_->photograph("resume");
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("runName", "run-2"));
    QVERIFY(ui_->waitForText("runState", "Finished"));
    QCOMPARE(read_file(run_ / "metrics.jsonl"), metrics);

    const RunReader parent = recordOf(run_);
    run_ = folder_ / "run-2";
    const RunReader branch = recordOf(run_);
    QCOMPARE(branch.train().back().epoch, 2);
    // The branch's first step of its own repeats one of its parent's.
    const std::size_t first = branch.train().size() / 2;
    QCOMPARE(branch.train().at(first).loss, parent.train().at(first).loss);

    const std::vector<std::string> prompts = read_run_recipe(run_).generate.prompts;
    QCOMPARE(ui_->rows("answers"), std::ssize(prompts));
    QCOMPARE(ui_->find("answers")->isVisible(), !prompts.empty());
    QVERIFY(ui_->waitUntil([&] { return ui_->rows("runs") == 2 && ui_->cell("runs", 0, 1).startsWith("Finished"); }));
    QCOMPARE(ui_->find<QAbstractItemView>("runs")->currentIndex().data().toString(), "run-2");
    ui_->photograph("finished");
  }

  void exportTheBranch() {
    QVERIFY(ui_->click("checkpointsMode"));
    QCOMPARE(ui_->rows("checkpoints"), std::ssize(list_checkpoints(run_)));
    QCOMPARE(ui_->find<QAbstractItemView>("checkpoints")->currentIndex().row(), 0);
    QCOMPARE(ui_->cell("checkpoints", 0, 0), "End of epoch 2");
    exportAs("hf", "Whole model", "model.safetensors");
    if (read_run_recipe(run_).model.lora) exportAs("peft", "Adapter", "adapter_model.safetensors");
    exportAs("gguf", "GGUF", "model.gguf", "q8_0");
    QVERIFY(ui_->waitForText("exportBanner", "which is q8_0's rounding"));
    ui_->photograph("checkpoints");
  }

  void exportAs(const char* name, const QString& format, const char* weights, const char* dtype = "fp32") {
    QVERIFY(ui_->click("export"));
    QVERIFY(ui_->choose("format", format));
    QVERIFY(ui_->choose("dtype", dtype));
    ui_->type("destination", fromPath(folder_ / name));
    ui_->photograph(QString("export-") + name);
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("exportBanner", "Exported to " + fromPath(folder_ / name)));
    QVERIFY(fs::exists(folder_ / name / weights));
  }

  void readTheCharts() {
    QVERIFY(ui_->click("runsMode"));
    const RunReader record = recordOf(run_);
    QVERIFY(waitToSeeStep(record.train().back().step));
    // A long run is decimated.
    QTRY_VERIFY(depicts(raw("lossChart"), record.train(), 200, &MetricsRow::loss));
    QTRY_VERIFY(depicts(raw("accuracyChart"), record.train(), 200, &MetricsRow::accuracy));
    QTRY_VERIFY(depicts(raw("rateChart"), record.train(), 200, [](const MetricsRow& row) { return *row.lr; }));
    QVERIFY(depicts(ui_->drawing("lossChart").validation, record.validation(), 15, &MetricsRow::loss));
    const QPolygonF validation = ui_->drawing("lossChart").validation;
    QVERIFY(validation.size() > 1 && validation.last().y() < validation.first().y());

    const double whole = viewEnd("rateChart");
    auto* plot = ui_->find("lossChart")->findChild<QWidget*>("plot");
    const QPointF middle = plot->rect().center();
    QWheelEvent zoom(middle, plot->mapToGlobal(middle), {}, {0, 240}, Qt::NoButton, Qt::NoModifier, Qt::NoScrollPhase,
                     false);
    QApplication::sendEvent(plot, &zoom);
    QVERIFY(viewEnd("rateChart") < whole);
    QCOMPARE(viewEnd("rateChart"), viewEnd("lossChart"));
    QVERIFY(ui_->click("fit"));
    QCOMPARE(viewEnd("rateChart"), whole);
  }

  std::optional<testing::Scratch> scratch_;
  fs::path folder_;
  fs::path run_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(RunTest)

}  // namespace trainyard

#include "run_test.moc"
