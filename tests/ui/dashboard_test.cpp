#include <QAbstractItemView>
#include <QAccessible>
#include <QAction>
#include <QApplication>
#include <QImage>
#include <QRegularExpression>
#include <QSignalSpy>
#include <QTest>

#include "base/files.h"
#include "desktop.h"
#include "driver.h"
#include "made_runs.h"
#include "recipe/recipe.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/logging/sample_log.h"
#include "run/run_folder.h"
#include "support/registry.h"
#include "support/scratch.h"
#include "ui/charts/chart.h"
#include "ui/charts/readout.h"
#include "ui/support/background.h"
#include "ui/theme/theme.h"
#include "ui/widgets/telemetry_panel.h"

// Tests the Runs page on synthetic run folders.

namespace trainyard {
namespace {

constexpr auto kAwkwardName = "=<b>\"rate\", halved";

MetricsRow falling(std::int64_t step) {
  return {.loss = step == 60 ? 9 : 3 - static_cast<double>(step) / 50,
          .tokens = 1000,
          .seconds = 2,
          .values = {{"lr", step == 1 ? 0 : 1e-3}}};
}

}  // namespace

class DashboardTest : public QObject {
  Q_OBJECT
 private slots:
  void init() {
    scratch_.emplace();
    first_ = fromPath(scratch_->path() / "first");
    second_ = fromPath(scratch_->path() / kAwkwardName);
    testing::makeRun(second_, 40, [](std::int64_t) { return MetricsRow{.loss = 0.5, .tokens = 10, .seconds = 1}; },
                     {"optimizer.lr=0.5"});
    testing::makeRun(first_, 100, falling);
    ui_.emplace(first_);
    QVERIFY(
        ui_->waitUntil([&] { return ui_->rows("runs") == 2 && ui_->drawing("lossChart").train.raw.size() == 100; }));
  }

  void cleanup() {
    ui_.reset();
    testing::forgetEverything();
  }

  void divergedRunOffersALowerLearningRate() {
    QCOMPARE(ui_->find<Chart>("accuracyChart")->chartStyle().title, "Token accuracy");
    const std::string divergence = "The run diverged: its loss was 7e+06 at step 100, and its loss began at 3.";
    for (const RunState state : {RunState::kStopped, RunState::kFailed}) {
      const bool failed = state == RunState::kFailed;
      write_status(toPath(first_), {.state = state,
                                    .step = 100,
                                    .error = failed ? divergence : "",
                                    .error_kind = failed ? ErrorKind::kDiverged : ErrorKind::kOther,
                                    .divergence = divergence});
      WAIT_COMPARE(ui_->text("runState"), failed ? "Failed" : "Stopped");
      VERIFY_CONTAINS(ui_->text("runBanner"), "The run diverged");
      QCOMPARE(ui_->find<QAction>("fix")->text(), "Roll back with a lower learning rate…");
    }
    ui_->screenshot("diverged");
  }

  void samplesAreNotReadFromAChangedFile() {
    const std::string file = scratch_->write("rows.jsonl", "{\"text\": \"then\"}\n").string();
    Recipe recipe = read_run_recipe(toPath(first_));
    recipe.data.train = {file};
    write_run_recipe(recipe);
    JsonLinesWriter(recipe.output / run_files::kSamples)
        .append(sample_line(50, {{{file, 1}, 3, 2.0}}, DataStamps::take(recipe, {file})));
    ui_.emplace(first_);
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.size(), 100);
    ui_->clickChart("lossChart", 50);
    QVERIFY(ui_->waitForText("sampleText", "text: then"));

    replace_file(file, "{\"text\": \"now\"}\n");
    ui_->type("sampleStep", "50");
    QTest::keyClick(ui_->find("sampleStep"), Qt::Key_Return);
    QVERIFY(ui_->waitForText("sampleText", "The data has changed"));
  }

  void expertMetricsHaveTheirOwnRowOfCharts() {
    ui_->window()->resize(1024, 700);
    for (std::int64_t step = 101; step <= 200; ++step) {
      const double drift = static_cast<double>(step + step * step % 23) / 200;
      MetricsRow row = falling(step / 4 + 75);
      row.step = step;
      row.set("balance_loss", 8 + drift);
      row.set("expert_load", 2 + drift);
      row.set("idle_experts", drift / 50);
      File::append(toPath(first_) / run_files::kMetrics).write(json_line(to_json(row)) + "\n");
    }
    WAIT_COMPARE(chartTitles().mid(6), QStringList({"Balance loss", "Peak expert load", "Idle experts"}));
    WAIT_COMPARE(ui_->drawing("expert_loadChart").train.raw.size(), 100);
    WAIT_COMPARE(ui_->find("balance_lossChart")->y(), ui_->find("idle_expertsChart")->y());
    QVERIFY(ui_->find("balance_lossChart")->y() > ui_->find("peak_bytesChart")->y());
    ui_->screenshot("experts");
  }

  void anUnknownMetricIsChartedUnderItsOwnName() {
    const QStringList usual = {"Loss",          "Token accuracy",    "Learning rate",
                               "Gradient norm", "Tokens per second", "Peak memory"};
    ui_->window()->resize(1280, 800);
    WAIT_COMPARE(chartTitles(), usual);

    File::append(toPath(first_) / run_files::kMetrics)
        .write(json_line(to_json(MetricsRow{.step = 101, .epoch = 1, .loss = 1, .values = {{"<b>reward", 0.25}}})) +
               "\n" +
               json_line(to_json(MetricsRow{
                   .step = 101, .epoch = 1, .split = Split::kValidation, .loss = 1, .values = {{"<b>reward", 0.75}}})) +
               "\n");
    WAIT_COMPARE(chartTitles(), usual.mid(0, 2) + QStringList("<b>reward") + usual.mid(2));
    WAIT_COMPARE(ui_->drawing("<b>rewardChart").train.raw, QPolygonF() << QPointF(101, 0.25));
    WAIT_COMPARE(ui_->drawing("<b>rewardChart").validation, QPolygonF() << QPointF(101, 0.75));
    ui_->screenshot("unknown-metric");

    // The overlaid run does not have the metric.
    ui_->tickRow("runs", 1);
    WAIT_COMPARE(ui_->find<Chart>("<b>rewardChart")->drawings().size(), 2);
    ui_->hoverChart("<b>rewardChart", 25);
    VERIFY_CONTAINS(ui_->find<Readout>("readout")->lines().value(2), QString(kAwkwardName) + "\t–");
    ui_->clickRow("runs", 1);
    WAIT_COMPARE(chartTitles(), usual);
  }

  void axesAreLinkedAndRemembered() {
    QVERIFY(ui_->click("byTokens"));
    WAIT_COMPARE(ui_->drawing("lrChart").train.raw.last().x(), 100'000);
    QVERIFY(ui_->click("byTime"));
    QVERIFY(ui_->click("logarithmic"));
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.last().x(), 200);
    WAIT_COMPARE(ui_->find("lrChart")->findChild<QWidget*>("chartNote")->property("text"), "≤ 0 hidden");

    ui_.emplace(first_);
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.value(99).x(), 200);
    QVERIFY(ui_->find<Chart>("lossChart")->view().logarithmic);
  }

  void shortcutsAndDoubleClickControlTheCharts() {
    ui_->window()->activateWindow();
    QVERIFY(QTest::qWaitForWindowActive(ui_->window()));
    auto* chart = ui_->find<Chart>("lossChart");
    QTest::keySequence(ui_->window(), QKeySequence("Ctrl+L"));
    WAIT_VERIFY(chart->view().logarithmic);

    const QSignalSpy picks(chart, &Chart::picked);
    const QSignalSpy fits(chart, &Chart::fitRequested);
    auto* plot = chart->findChild<QWidget*>("plot");
    QTest::mouseDClick(ui_->window()->windowHandle(), Qt::LeftButton, {},
                       plot->mapTo(ui_->window(), plot->rect().center()));
    QTest::qWait(QApplication::doubleClickInterval() * 3 / 2);
    QCOMPARE(fits.size(), 1);
    QCOMPARE(picks.size(), 0);

    QTest::keySequence(ui_->window(), QKeySequence("Ctrl+5"));
    QVERIFY(ui_->find<QAction>("queueMode")->isChecked());
  }

  void everyControlHasANameForScreenReaders() {
    ui_->drop(testing::writeTinyRecipe(fromPath(scratch_->path()), 1));
    QVERIFY(ui_->waitForText("recipeName", "tiny.yaml"));
    QStringList unnamed;
    for (QWidget* widget : ui_->window()->findChildren<QWidget*>()) {
      const bool isControl = (widget->focusPolicy() & Qt::TabFocus) != 0 && !widget->inherits("QScrollArea");
      // A banner's button gets its text when it is shown.
      const bool isUnusedOffer = widget->property("role") == "offer" && widget->isHidden();
      if (!isControl || isUnusedOffer || widget->window() != ui_->window()) continue;
      if (!QAccessible::queryAccessibleInterface(widget)->text(QAccessible::Name).isEmpty()) continue;
      unnamed.append(
          QString("%1 in %2").arg(widget->metaObject()->className(), widget->parent()->metaObject()->className()));
    }
    QVERIFY2(unnamed.isEmpty(), qPrintable(unnamed.join(", ")));
  }

  void eventsAreMarkedOnTheLossChart() {
    record_event(toPath(first_), "changed", 20, {{"settings", {{"optimizer.lr", 0.1}}}});
    record_event(toPath(first_), "restarted", 30);
    WAIT_COMPARE(ui_->marks(Mark::kRestart), QList<double>({30}));
    QCOMPARE(ui_->marks(Mark::kChange), QList<double>({20}));
    QCOMPARE(ui_->marks(Mark::kSpike), QList<double>({60}));
  }

  void overlaidRunsAreReadSideBySide() {
    ui_->tickRow("runs", 1);
    WAIT_COMPARE(ui_->drawing("lossChart", 1).train.raw.size(), 40);
    QCOMPARE(ui_->text("runName"), "first");
    const QColor color = ui_->drawing("lossChart", 1).color;
    QVERIFY(color != ui_->drawing("lossChart").color);

    ui_->hoverChart("lossChart", 25);
    const QStringList lines = ui_->find<Readout>("readout")->lines();
    VERIFY_CONTAINS(lines.value(0), "Step 25");
    VERIFY_CONTAINS(lines.value(1), "first\t2.5000\t2.5300");
    VERIFY_CONTAINS(lines.value(2), QString(kAwkwardName) + "\t0.5000\t0.5000");
    QCOMPARE(ui_->find("lrChart")->findChild<QWidget*>("chartNote")->property("text"), "1.00e-3");

    ui_->clickTab("detailTabs", "Settings that differ");
    QCOMPARE(ui_->rows("settings"), 1);
    QCOMPARE(ui_->cell("settings", 0, 0) + " " + ui_->cell("settings", 0, 2), "optimizer.lr 0.5");
    ui_->screenshot("overlaid");

    ui_.emplace();
    QVERIFY(ui_->click("runsMode"));
    WAIT_COMPARE(ui_->drawing("lossChart", 1).color, color);
    QVERIFY(ui_->click("untick"));
    WAIT_COMPARE(ui_->find<Chart>("lossChart")->drawings().size(), 1);
  }

  void chartsExport() {
    ui_->tickRow("runs", 1);
    WAIT_COMPARE(ui_->drawing("lossChart", 1).train.raw.size(), 40);
    for (const char* format : {"csv", "png", "pdf"}) {
      const fs::path file = scratch_->path() / (std::string("loss.") + format);
      ui_->openChartMenu("lossChart", 50);
      QVERIFY(ui_->chooseFromMenu(format));
      ui_->acceptFile(fromPath(file));
      WAIT_VERIFY(fs::exists(file));
    }
    const QStringList rows = QString::fromStdString(read_file(scratch_->path() / "loss.csv")).split('\n');
    QCOMPARE(rows.size(), 1 + 100 + 40 + 1);
    QCOMPARE(rows[25], "\"first\",train,25,25000,50.000,2.5");
    QCOMPARE(rows[101], "\"'=<b>\"\"rate\"\", halved\",train,1,10,1.000,0.5");
    QVERIFY(read_file(scratch_->path() / "loss.pdf").starts_with("%PDF"));
    const QImage image(fromPath(scratch_->path() / "loss.png"));
    int painted = 0;
    for (int y = 100; y < 900; ++y) painted += image.pixelColor(400, y) == ui_->drawing("lossChart").color ? 1 : 0;
    QVERIFY2(painted > 0, "The image lacks the curve.");
  }

  void damagedRunFolderShowsItsReadableFiles() {
    File::append(toPath(first_) / "metrics.jsonl").write("\x01garbage\n{\"step\": 101}\n");
    replace_file(toPath(first_) / "recipe.yaml", "model: [");
    QVERIFY(ui_->waitForText("runBanner", "omitted from the charts: 2"));
    WAIT_VERIFY(ui_->text("runBanner").contains("recipe.yaml"));
    ui_.emplace(first_);
    QVERIFY(ui_->waitForText("runBanner", "recipe.yaml"));
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.size(), 100);
    VERIFY_CONTAINS(ui_->disabledReason("resume"), "cannot be read");
    ui_->screenshot("damaged");

    fs::remove_all(toPath(first_));
    QVERIFY(ui_->waitForText("runBanner", "no such run"));
    ui_->clickRow("runs", ui_->rows("runs") - 1);
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.size(), 40);
    QCOMPARE(ui_->text("runBanner"), "");
  }

  void aRunLeavesTheListOnlyWhenConfirmed() {
    for (const char* answer : {"cancel", "accept"}) {
      QCOMPARE(known_runs().size(), 2);
      QVERIFY(ui_->click("more"));
      QVERIFY(ui_->chooseFromMenu("forget"));
      QVERIFY(ui_->click(answer));
    }
    QVERIFY(ui_->waitUntil([&] { return ui_->rows("runs") == 1 && ui_->text("runName") == kAwkwardName; }));
    QVERIFY(fs::exists(toPath(first_) / "metrics.jsonl"));
  }

  void everyColourInTheStyleSheetIsDefined() {
    QVERIFY(!qApp->styleSheet().isEmpty());
    QCOMPARE(QRegularExpression("\\{[\\w-]+\\}").match(qApp->styleSheet()).captured(), QString());
  }

  void theThemeFollowsTheDesktop() {
    Theme::instance().setMode(Theme::Mode::kSystem);
    for (const bool dark : {true, false}) {
      // The window starts to listen in the background.
      QVERIFY(ui_->waitUntil([&] {
        testing::Desktop::preferDark(dark);
        return (ui_->find("lossChart")->grab().toImage().pixelColor(100, 4).lightness() < 128) == dark;
      }));
    }
  }

  void telemetryShowsTheCpuAndEachGpu() {
    auto* panel = ui_->find<TelemetryPanel>("telemetry");
    WAIT_VERIFY(panel->accessibleDescription().contains(QRegularExpression(R"(CPU · \d+%.* [1-9][\d.]* GB)")));
    panel->showReadings({{"A", 17'100'000'000, 24'000'000'000, 0.98, 71, 310}, {"B", 0, 24'000'000'000}}, {});
    QCOMPARE(panel->accessibleDescription().section('\n', 0, 1),
             "GPU 0 · 98% · 71 °C · 310 W · 17.1 / 24.0 GB\nGPU 1 · 0.0 / 24.0 GB");
  }

 private:
  /// The visible charts, in reading order.
  QStringList chartTitles() {
    QMap<std::pair<int, int>, QString> titles;
    for (const Chart* chart : ui_->window()->findChildren<Chart*>()) {
      const QPoint corner = chart->mapTo(ui_->window(), QPoint());
      if (chart->isVisible()) titles.insert({corner.y(), corner.x()}, chart->chartStyle().title);
    }
    return titles.values();
  }

  std::optional<testing::Scratch> scratch_;
  QString first_;
  QString second_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(DashboardTest)

}  // namespace trainyard

#include "dashboard_test.moc"
