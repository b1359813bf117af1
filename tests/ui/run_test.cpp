#include <QAbstractItemView>
#include <QAction>
#include <QApplication>
#include <QComboBox>
#include <QDir>
#include <QLineEdit>
#include <QProcess>
#include <QTest>
#include <QWheelEvent>
#include <csignal>

#include "base/files.h"
#include "base/system.h"
#include "desktop.h"
#include "driver.h"
#include "made_runs.h"
#include "results.h"
#include "run/checkpoints/checkpoints.h"
#include "run/known_runs.h"
#include "run/run_reader.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/charts/chart.h"
#include "ui/process/cli_process.h"
#include "ui/support/background.h"
#include "ui/widgets/tile.h"

// Tests the real window with the real engine. $TRAINYARD_UI_KEEP names a new folder in which fullWorkflow() keeps its
// runs, exports and screenshots.

namespace trainyard {
namespace {

/// Enough epochs that the tiny run cannot finish before it is stopped.
constexpr auto kEndlessEpochs = "1000000";
constexpr int kEpochSteps = 6;

/// Whether the curve has a point for each row, or for `enough` of them, and each point is its row's value.
bool plotsRows(const QPolygonF& curve, const std::vector<MetricsRow>& rows, qsizetype enough,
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

  void fullWorkflow() {
    if (const QString keep = qEnvironmentVariable("TRAINYARD_UI_KEEP"); !keep.isEmpty()) {
      folder_ = toPath(QDir(keep).absolutePath());
      run_ = folder_ / "run";
      QVERIFY2(!fs::exists(run_), "TRAINYARD_UI_KEEP holds a run already.");
    }
    for (const auto stage : {&RunTest::editAndPreview, &RunTest::start, &RunTest::changeTheLearningRate,
                             &RunTest::pauseSaveAndContinue, &RunTest::suspendAndContinue, &RunTest::closeAndReattach,
                             &RunTest::readAStep, &RunTest::branchOnFewerRanks, &RunTest::compare, &RunTest::chat,
                             &RunTest::exportTheBranch, &RunTest::readTheCharts, &RunTest::queueTwoMore}) {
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
    VERIFY_CONTAINS(ui_->disabledReason("stop"), "has ended");
    QVERIFY(ui_->click("showLog"));
    QVERIFY(ui_->find("log")->isVisible());
    ui_->screenshot("failed");

    const Position last = list_checkpoints(run_).back().position;
    QVERIFY(ui_->waitUntil([&] { return ui_->cell("checkpoints", 0, 3).toLongLong() == last.step; }));
    WAIT_VERIFY(testing::Desktop::notifications.join('\n').contains("run · Failed\nRank 0 was killed"));
    QVERIFY(ui_->click("fix"));
    WAIT_VERIFY(ui_->dialog() != nullptr);
    ui_->type("train.epochs", QString::number(last.epoch));
    VERIFY_CONTAINS(ui_->disabledReason("accept"), "Increase “Epochs”");
    ui_->type("train.epochs", QString::number(last.epoch + 1));
    ui_->type("optimizer.lr", "0.0005");
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("runState", "Finished"));
    QCOMPARE(ui_->text("runName"), "run");
    QCOMPARE(ui_->text("runBanner"), "");
    QCOMPARE(read_status(run_).step, last.step + 6);
    QCOMPARE(recordOf(run_).train().back().find("lr").value_or(0), 0.0005);
    QVERIFY2(read_run_recipe(run_).train.recompute == true, "SIGKILL is treated as out of memory.");
  }

  void aRunOutlivesAKilledWindow() {
    QProcess window;
    window.setProcessChannelMode(QProcess::ForwardedChannels);
    window.start(QApplication::applicationFilePath(),
                 {testing::kStartAndDie, testing::writeTinyRecipe(fromPath(folder_), 1),
                  qEnvironmentVariable("XDG_STATE_HOME")});
    QVERIFY(window.waitForFinished(120'000));
    QCOMPARE(window.exitStatus(), QProcess::CrashExit);
    QCOMPARE(window.exitCode(), SIGKILL);

    const std::int64_t killedAt = read_status(run_).step;
    ui_.emplace();
    QVERIFY(ui_->waitForText("runState", "Running"));
    QVERIFY(waitToSeeStep(killedAt + 20));
    QVERIFY(ui_->click("stop"));
    QVERIFY(ui_->waitForText("runState", "Stopped"));

    // Changed data is an error until the user clicks "Continue anyway".
    File::append(folder_ / "train.jsonl").write(R"({"prompt": "And then?", "completion": "More."})");
    QVERIFY(ui_->click("resume"));
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("commandBanner", "with “Continue anyway”"));
    QVERIFY(ui_->click("allowChangedInputs"));
    QVERIFY(ui_->waitForText("runState", "Running"));

    // The same applies to a suspended run, which can also be stopped directly.
    QVERIFY(suspend());
    File::append(folder_ / "train.jsonl")
        .write(
            "\n"
            R"({"prompt": "And now?", "completion": "Less."})");
    QVERIFY(ui_->click("pause"));
    QVERIFY(ui_->waitForText("commandBanner", "with “Continue anyway”"));
    QVERIFY(ui_->click("allowChangedInputs"));
    QVERIFY(ui_->waitForText("runState", "Running"));
    QVERIFY(suspend());
    QVERIFY(ui_->click("stop"));
    QVERIFY(ui_->waitForText("runState", "Stopped"));
  }

  void droppedFilesGoWhereTheyBelong() {
    ui_.emplace(testing::writeTinyRecipe(fromPath(folder_), 1));
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
    ui_->drop(fromPath(scratch_->write("ds.json", R"({"zero_optimization": {"stage": 1}})")));
    QVERIFY(ui_->waitForText("yaml", "ds.json"));
    const QString model = ui_->text("model.source");
    ui_->drop(fromPath(scratch_->write("other/config.json", "{}").parent_path()), "data.train");
    QVERIFY(ui_->waitForText("model.source", "other"));
    QVERIFY(!ui_->text("yaml").contains("file:"));
    ui_->type("model.source", model);
    ui_->drop(fromPath(scratch_->write(
        "rows.json", json_line(Json::array({{{"prompt", "Is \"optimizer\": a key?"}, {"completion", "No."}}})))));
    QVERIFY(ui_->waitForText("sampleTokens", "a key?"));
    testing::makeRun(fromPath(folder_ / "old"), 3, [](std::int64_t) { return MetricsRow{}; });
    forget_run(folder_ / "old");
    ui_->drop(fromPath(folder_ / "old"));
    QVERIFY(ui_->waitForText("runProgress", "step 3 of 3"));
  }

  void runFromATerminalAppearsAndItsExportOutlivesTheWindow() {
    ui_.emplace();
    QVERIFY(ui_->click("checkpointsMode"));
    const QString recipe = testing::writeTinyRecipe(fromPath(folder_), 1);
    QCOMPARE(QProcess::execute(fromPath(sibling_path("trainyard")), {"train", recipe, "--detach"}), 0);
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
    QTRY_VERIFY_WITH_TIMEOUT(qApp->findChildren<CliProcess*>().isEmpty(), 120'000);
    QCOMPARE(read_json(folder_ / "run-step-6-hf/config.json").value("dtype", ""), "bfloat16");
  }

 private:
  QPolygonF raw(const char* chart) { return ui_->drawing(chart).train.raw; }
  double viewEnd(const char* chart) { return ui_->find<Chart>(chart)->view().to; }
  bool waitToSeeStep(std::int64_t step) {
    return ui_->waitUntil([&] { return raw("lossChart").boundingRect().right() >= static_cast<double>(step); });
  }

  bool suspend() {
    return ui_->click("more") && ui_->chooseFromMenu("suspend") && ui_->waitForText("runState", "Suspended");
  }

  void editAndPreview() {
    recipe_ = testing::writeTinyRecipe(fromPath(scratch_->path()), 2);
    original_ = read_file(toPath(recipe_));
    ui_.emplace();
    ui_->screenshot("start");
    ui_->drop(recipe_);
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
    ui_->type("output", fromPath(run_));
    ui_->type("train.epochs", kEndlessEpochs);
    QVERIFY(ui_->click("check"));
    QVERIFY(ui_->waitForText("planParts", "Weights"));
    ui_->screenshot("new");
    ui_->clickTab("recipeTabs", "Data");
    QVERIFY(ui_->waitForText("sampleTokens", "What follows 10?"));
  }

  void start() {
    QVERIFY(ui_->click("start"));
    QVERIFY(ui_->waitForText("runName", "run"));
    VERIFY_CONTAINS(ui_->text("lastCommand"), "trainyard train " + recipe_);
    QVERIFY(waitToSeeStep(kEpochSteps + 1));
    QCOMPARE(read_file(toPath(recipe_)), original_);
    QCOMPARE(read_run_recipe(run_).train.epochs, QString(kEndlessEpochs).toInt());
  }

  void changeTheLearningRate() {
    QVERIFY(ui_->click("change"));
    VERIFY_CONTAINS(ui_->disabledReason("accept"), "No setting has been changed");
    ui_->type("optimizer.lr", "0.00025");
    const QString command = "trainyard set " + fromPath(run_) + " optimizer.lr=0.00025";
    WAIT_COMPARE(ui_->text("dialogCommand"), command);
    ui_->screenshot("change");
    QVERIFY(ui_->click("accept"));
    QCOMPARE(ui_->text("lastCommand"), command);
    QVERIFY(ui_->waitUntil([&] { return ui_->find<Tile>("lrTile")->value() == "2.50e-4"; }));
    QVERIFY(ui_->waitUntil([&] { return ui_->marks(Mark::kChange).size() == 1; }));
    const auto changedAt = static_cast<std::size_t>(ui_->marks(Mark::kChange).first());
    QCOMPARE(recordOf(run_).train().at(changedAt - 1).find("lr").value_or(0), 1e-3);
    QCOMPARE(recordOf(run_).train().at(changedAt).find("lr").value_or(0), 0.00025);
  }

  void pauseSaveAndContinue() {
    QVERIFY(ui_->click("pause"));
    QVERIFY(ui_->waitForText("runState", "Paused"));
    const RunStatus paused = read_status(run_);
    QCOMPARE(paused.state, RunState::kPaused);

    QVERIFY(ui_->click("save"));
    QVERIFY(ui_->waitUntil([&] { return ui_->disabledReason("save").isEmpty(); }));
    QCOMPARE(list_checkpoints(run_).back().position.step, paused.step);
    QVERIFY(ui_->waitUntil([&] { return !ui_->marks(Mark::kCheckpoint).isEmpty(); }));
    QCOMPARE(recordOf(run_).train().back().step, paused.step);
    WAIT_COMPARE(ui_->find<Tile>("leadTile")->value(),
                 QString::number(static_cast<float>(recordOf(run_).validation().back().loss), 'f', 4));
    ui_->screenshot("paused");

    QCOMPARE(ui_->text("pause"), "Continue");
    QVERIFY(ui_->click("pause"));
    QVERIFY(waitToSeeStep(paused.step + 1));
  }

  void suspendAndContinue() {
    QVERIFY(suspend());
    const RunStatus suspended = read_status(run_);
    QVERIFY(suspended.pids.empty());
    QVERIFY(ui_->click("pause"));
    QVERIFY(waitToSeeStep(suspended.step + 1));
    WAIT_COMPARE(ui_->marks(Mark::kRestart), QList<double>({static_cast<double>(suspended.step)}));
  }

  void closeAndReattach() {
    QVERIFY(ui_->window()->close());
    ui_.reset();
    const std::int64_t closedAt = read_status(run_).step;
    WAIT_VERIFY(read_status(run_).step > closedAt);

    ui_.emplace();
    QVERIFY(ui_->waitForText("runState", "Running"));
    QVERIFY(waitToSeeStep(closedAt + 1));
    QVERIFY(raw("lossChart").first().x() < static_cast<double>(closedAt));
    ui_->window()->resize(1280, 800);  // The remembered size is cut to fit a small screen.
  }

  /// Pauses the run, so that the chart holds still while the run stays live.
  void readAStep() {
    ui_->screenshot("running");
    QVERIFY(ui_->click("pause"));
    QVERIFY(ui_->waitForText("runState", "Paused"));
    QVERIFY(waitToSeeStep(read_status(run_).step));
    ui_->clickChart("lossChart", viewEnd("lossChart") / 2);
    QVERIFY(ui_->waitForText("sampleText", "prompt: What follows"));
    const QString step = ui_->text("sampleStep");
    QVERIFY(std::abs(step.toDouble() / viewEnd("lossChart") - 0.5) < 0.1);

    Json samples = Json::parse(testing::outputOf({"samples", fromPath(run_), step, "--text", "--json"}).toStdString());
    const Json worst =
        *std::ranges::max_element(samples, {}, [](const Json& one) { return one["loss"].get<double>(); });
    QCOMPARE(ui_->rows("samples"), 4);
    QCOMPARE(ui_->cell("samples", 0, 2), QString("train.jsonl:%1").arg(worst["line"].get<int>()));
    const int number = 9 + worst["line"].get<int>();
    const QString text =
        QString("prompt: What follows %1?\ncompletion: After it comes %2.").arg(number).arg(number + 1);
    QCOMPARE(ui_->text("sampleText"), text);
    QCOMPARE(worst["text"].get<std::string>(), text.toStdString());
    ui_->screenshot("samples");
  }

  void branchOnFewerRanks() {
    const std::string metrics = read_file(run_ / "metrics.jsonl");
    ui_->openChartMenu("lossChart", viewEnd("lossChart") / 2);
    QVERIFY(ui_->chooseFromMenu("branchHere"));
    WAIT_VERIFY(ui_->dialog() != nullptr);
    const double offered = ui_->find<QComboBox>("from")->currentData().toDouble();
    const double aimedAt = ui_->find<QLineEdit>("sampleStep")->text().toDouble();
    QVERIFY(offered < aimedAt && offered >= aimedAt - kEpochSteps);
    QVERIFY(ui_->choose("from", "End of epoch 1 "));
    VERIFY_CONTAINS(ui_->text("outcome"), "branch");
    ui_->type("train.epochs", "2");
    ui_->type("parallel.ranks", "1");
    ui_->type("into", "~/elsewhere");
    WAIT_VERIFY(ui_->text("dialogCommand").contains("--into " + QDir::homePath() + "/elsewhere "));
    ui_->type("into", fromPath(folder_ / "run-2"));
    ui_->screenshot("resume");
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("runName", "run-2"));
    QVERIFY(ui_->waitForText("runState", "Finished"));
    QCOMPARE(read_file(run_ / "metrics.jsonl"), metrics);

    const RunReader parent = recordOf(run_);
    run_ = folder_ / "run-2";
    const RunReader branch = recordOf(run_);
    QCOMPARE(branch.train().back().epoch, 2);
    QCOMPARE(list_checkpoints(run_).back().ranks, 1);
    // The branch's first new step repeats one of its parent's.
    QVERIFY(std::abs(branch.train().at(kEpochSteps).loss - parent.train().at(kEpochSteps).loss) < 1e-5);

    ui_->clickTab("detailTabs", "Answers");
    QCOMPARE(ui_->cell("answers", 0, 0), "What follows <b>7</b>?");
    QVERIFY(ui_->waitUntil([&] { return ui_->rows("runs") == 2 && ui_->cell("runs", 1, 1).startsWith("Finished"); }));
    QCOMPARE(ui_->find<QAbstractItemView>("runs")->currentIndex().data().toString(), "run-2");
    ui_->screenshot("finished");
  }

  void compare() {
    ui_->tickRow("runs", 0);
    WAIT_VERIFY(!ui_->drawing("lossChart", 1).train.raw.isEmpty());
    ui_->clickTab("detailTabs", "Settings that differ");
    QStringList differences;
    for (int row = 0; row < ui_->rows("settings"); ++row) {
      differences +=
          ui_->cell("settings", row, 0) + " " + ui_->cell("settings", row, 1) + " " + ui_->cell("settings", row, 2);
    }
    QCOMPARE(differences, QStringList({"train.epochs 2 1000000", "parallel.ranks 1 2"}));
    ui_->screenshot("compare");
    QVERIFY(ui_->click("untick"));
    QVERIFY(ui_->click("details"));

    ui_->clickRow("runs", 0);
    QVERIFY(ui_->click("stop"));
    QVERIFY(ui_->waitForText("runState", "Stopped"));
    QCOMPARE(list_checkpoints(folder_ / "run").back().position.step, read_status(folder_ / "run").step);
    ui_->clickRow("runs", 1);
    QVERIFY(ui_->waitForText("runState", "Finished"));
  }

  void chat() {
    QVERIFY(ui_->click("tryMode"));
    QVERIFY(ui_->click("sampling"));
    ui_->type("max-new-tokens", "8");
    ui_->type("message", "What follows 12?");
    QVERIFY(ui_->click("send"));
    const QString report =
        testing::outputOf({"generate", fromPath(run_), "What follows 12?", "--max-new-tokens", "8", "--json"});
    const QString expected = QString::fromStdString(Json::parse(report.toStdString())["text"]);
    QVERIFY(!expected.isEmpty());
    QVERIFY(ui_->waitUntil([&] { return ui_->text("tunedReply") == expected; }));
  }

  void queueTwoMore() {
    QVERIFY(ui_->click("resume"));
    WAIT_VERIFY(ui_->dialog() != nullptr);
    ui_->type("train.epochs", "3");
    QVERIFY(ui_->click("inQueue"));
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitUntil(
        [&] { return ui_->text("runProgress").contains("of 18") && ui_->disabledReason("resume").isEmpty(); }));

    QVERIFY(ui_->click("more"));
    QVERIFY(ui_->chooseFromMenu("copyRun"));
    QVERIFY(ui_->waitForText("train.epochs", "3"));
    ui_->type("output", fromPath(folder_ / "again"));
    QVERIFY(ui_->click("enqueue"));
    QVERIFY(ui_->waitUntil([&] { return ui_->find<QAction>("queueMode")->isChecked(); }));
    QVERIFY(ui_->waitUntil(
        [&] { return testing::Desktop::notifications.contains("again · Finished\nAfter step 18 of 18."); }));
    WAIT_COMPARE(read_status(run_).step, 18);
  }

  void exportTheBranch() {
    QVERIFY(ui_->click("checkpointsMode"));
    QCOMPARE(ui_->rows("checkpoints"), std::ssize(list_checkpoints(run_)));
    QCOMPARE(ui_->find<QAbstractItemView>("checkpoints")->currentIndex().row(), 0);
    QCOMPARE(ui_->cell("checkpoints", 0, 0), "End of epoch 2");
    exportAs("hf", "Full model", "model.safetensors");
    exportAs("gguf", "GGUF", "model.gguf", "q8_0");
    QVERIFY(ui_->waitForText("exportBanner", "which is q8_0's rounding"));
    ui_->screenshot("checkpoints");
  }

  void exportAs(const char* name, const QString& format, const char* weights, const char* dtype = "fp32") {
    QVERIFY(ui_->click("export"));
    QVERIFY(ui_->choose("format", format));
    QVERIFY(ui_->choose("dtype", dtype));
    ui_->type("destination", fromPath(folder_ / name));
    ui_->screenshot(QString("export-") + name);
    QVERIFY(ui_->click("accept"));
    QVERIFY(ui_->waitForText("exportBanner", "Exported to " + fromPath(folder_ / name)));
    QVERIFY(fs::exists(folder_ / name / weights));
  }

  void readTheCharts() {
    QVERIFY(ui_->click("runsMode"));
    const RunReader record = recordOf(run_);
    QVERIFY(waitToSeeStep(record.train().back().step));
    // A long run is decimated.
    WAIT_VERIFY(plotsRows(raw("lossChart"), record.train(), 200, &MetricsRow::loss));
    WAIT_VERIFY(plotsRows(raw("accuracyChart"), record.train(), 200,
                          [](const MetricsRow& row) { return *row.find("accuracy"); }));
    WAIT_VERIFY(plotsRows(raw("lrChart"), record.train(), 200, [](const MetricsRow& row) { return *row.find("lr"); }));
    QVERIFY(plotsRows(ui_->drawing("lossChart").validation, record.validation(), 15, &MetricsRow::loss));
    const QPolygonF validation = ui_->drawing("lossChart").validation;
    QVERIFY(validation.size() > 1 && validation.last().y() < validation.first().y());

    const double fullRange = viewEnd("lrChart");
    auto* plot = ui_->find("lossChart")->findChild<QWidget*>("plot");
    const QPointF middle = plot->rect().center();
    QWheelEvent zoom(middle, plot->mapToGlobal(middle), {}, {0, 240}, Qt::NoButton, Qt::NoModifier, Qt::NoScrollPhase,
                     false);
    QApplication::sendEvent(plot, &zoom);
    QVERIFY(viewEnd("lrChart") < fullRange);
    QCOMPARE(viewEnd("lrChart"), viewEnd("lossChart"));
    QVERIFY(ui_->click("fit"));
    QCOMPARE(viewEnd("lrChart"), fullRange);
  }

  std::optional<testing::Scratch> scratch_;
  QString recipe_;
  std::string original_;
  fs::path folder_;
  fs::path run_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(RunTest)

}  // namespace trainyard

#include "run_test.moc"
