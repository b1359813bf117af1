#include <QAbstractItemView>
#include <QAccessible>
#include <QAction>
#include <QApplication>
#include <QImage>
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

// The Runs page on run folders whose every number the test has chosen.

namespace trainyard {
namespace {

constexpr auto kAwkwardName = "=<b>\"rate\", halved";

MetricsRow falling(std::int64_t step) {
  return {.loss = step == 60 ? 9 : 3 - static_cast<double>(step) / 50,
          .lr = step == 1 ? 0 : 1e-3,
          .tokens = 1000,
          .seconds = 2};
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

  void aDivergedRunSaysSoAndTokenAccuracyIsCalledThat() {
    QCOMPARE(ui_->find<Chart>("accuracyChart")->looks().title, "Token accuracy");
    const std::string divergence = "The run diverged: its loss was 7e+06 at step 100, and its loss began at 3.";
    for (const RunState state : {RunState::kStopped, RunState::kFailed}) {
      const bool failed = state == RunState::kFailed;
      write_status(toPath(first_),
                   {.state = state, .step = 100, .error = failed ? divergence : "", .divergence = divergence});
      WAIT_COMPARE(ui_->text("runState"), failed ? "Failed" : "Stopped");
      VERIFY_CONTAINS(ui_->text("runBanner"), "The run diverged");
      QCOMPARE(ui_->find<QAction>("fix")->text(), "Go back at a lower rate…");
    }
    ui_->photograph("diverged");
  }

  void anEditedFileIsNotShownAsAStepsSamples() {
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

  void axesAreLinkedAndRemembered() {
    QVERIFY(ui_->click("byTokens"));
    WAIT_COMPARE(ui_->drawing("rateChart").train.raw.last().x(), 100'000);
    QVERIFY(ui_->click("byTime"));
    QVERIFY(ui_->click("logarithmic"));
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.last().x(), 200);
    WAIT_COMPARE(ui_->find("rateChart")->findChild<QWidget*>("remark")->property("text"), "≤ 0 hidden");

    ui_.emplace(first_);
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.value(99).x(), 200);
    QVERIFY(ui_->find<Chart>("lossChart")->view().logarithmic);
  }

  void keysAndADoubleClickSteerTheCharts() {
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
    QStringList nameless;
    for (QWidget* widget : ui_->window()->findChildren<QWidget*>()) {
      const bool isControl = (widget->focusPolicy() & Qt::TabFocus) != 0 && !widget->inherits("QScrollArea");
      // A banner's offer gets its words when it is shown.
      const bool isUnusedOffer = widget->property("role") == "offer" && widget->isHidden();
      if (!isControl || isUnusedOffer || widget->window() != ui_->window()) continue;
      if (!QAccessible::queryAccessibleInterface(widget)->text(QAccessible::Name).isEmpty()) continue;
      nameless.append(
          QString("%1 in %2").arg(widget->metaObject()->className(), widget->parent()->metaObject()->className()));
    }
    QVERIFY2(nameless.isEmpty(), qPrintable(nameless.join(", ")));
  }

  void whatHappenedIsMarked() {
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
    QCOMPARE(ui_->find("rateChart")->findChild<QWidget*>("remark")->property("text"), "1.00e-3");

    ui_->clickTab("detailTabs", "Settings that differ");
    QCOMPARE(ui_->rows("settings"), 1);
    QCOMPARE(ui_->cell("settings", 0, 0) + " " + ui_->cell("settings", 0, 2), "optimizer.lr 0.5");
    ui_->photograph("overlaid");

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
    int inked = 0;
    for (int y = 100; y < 900; ++y) inked += image.pixelColor(400, y) == ui_->drawing("lossChart").color ? 1 : 0;
    QVERIFY2(inked > 0, "The image lacks the curve.");
  }

  void aDamagedFolderShowsWhatIsLeft() {
    File::append(toPath(first_) / "metrics.jsonl").write("\x01garbage\n{\"step\": 101}\n");
    replace_file(toPath(first_) / "recipe.yaml", "model: [");
    QVERIFY(ui_->waitForText("runBanner", "leave out: 2"));
    WAIT_VERIFY(ui_->text("runBanner").contains("recipe.yaml"));
    ui_.emplace(first_);
    QVERIFY(ui_->waitForText("runBanner", "recipe.yaml"));
    WAIT_COMPARE(ui_->drawing("lossChart").train.raw.size(), 100);
    VERIFY_CONTAINS(ui_->obstacle("resume"), "cannot be read");
    ui_->photograph("damaged");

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

  void vitalsShowTheCpuAndEachGpu() {
    auto* panel = ui_->find<VitalsPanel>("vitals");
    WAIT_VERIFY(panel->accessibleDescription().contains(QRegularExpression(R"(CPU · \d+%.* [1-9][\d.]* GB)")));
    panel->showVitals({{"A", 17'100'000'000, 24'000'000'000, 0.98, 71, 310}, {"B", 0, 24'000'000'000}}, {});
    QCOMPARE(panel->accessibleDescription().section('\n', 0, 1),
             "GPU 0 · 98% · 71 °C · 310 W · 17.1 / 24.0 GB\nGPU 1 · 0.0 / 24.0 GB");
  }

 private:
  std::optional<testing::Scratch> scratch_;
  QString first_;
  QString second_;
  std::optional<testing::Driver> ui_;
};

TRAINYARD_TEST(DashboardTest)

}  // namespace trainyard

#include "dashboard_test.moc"
