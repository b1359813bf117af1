#include <QAction>
#include <QTest>

#include "base/files.h"
#include "driver.h"
#include "run/checkpoints/checkpoints.h"
#include "run/run_reader.h"
#include "support/registry.h"
#include "ui/support/background.h"

// Controls a two-GPU run from the window. $TRAINYARD_UI_RECIPE names an endless recipe whose output is the folder "run"
// beside it. The adapter is exported to "adapter" there.

namespace trainyard {

class GpuWindow : public QObject {
  Q_OBJECT
 private slots:
  void cleanupTestCase() { testing::forgetEverything(); }

  void aRunIsStartedPausedSavedResumedAndExported() {
    testing::Driver::timeoutMilliseconds = 900'000;
    const QString recipe = qEnvironmentVariable("TRAINYARD_UI_RECIPE");
    const fs::path run = toPath(recipe).replace_filename("run");
    testing::Driver ui(recipe);
    ui.window()->resize(1280, 800);
    QVERIFY(ui.click("check"));
    QVERIFY(ui.waitForText("planStepTime", "between GPUs"));
    for (const char* gpu : {"GPU 0", "GPU 1"}) WAIT_VERIFY(ui.find<QAction>(gpu) && ui.find<QAction>(gpu)->isChecked());
    ui.screenshot("gpus-new");

    QVERIFY(ui.click("start"));
    QVERIFY(ui.waitForText("runState", "Running"));
    QVERIFY(ui.waitUntil([&] { return read_status(run).step >= 1; }));
    QVERIFY(ui.click("pause"));
    QVERIFY(ui.waitForText("runState", "Paused"));
    const std::int64_t paused = read_status(run).step;
    // The simulator reports 40 °C plus the GPU's NVML index, which is in reverse order.
    for (const char* reading : {"GPU 0 · 100% · 41 °C", "GPU 1 · 100% · 40 °C"}) {
      WAIT_VERIFY(ui.find("telemetry")->accessibleDescription().contains(reading));
    }
    QVERIFY(ui.click("save"));
    QVERIFY(ui.waitUntil([&] { return ui.disabledReason("save").isEmpty(); }));
    QCOMPARE(list_checkpoints(run).back().position.step, paused);
    ui.screenshot("gpus-paused");

    QVERIFY(ui.click("stop"));
    QVERIFY(ui.waitForText("runState", "Stopped"));
    QVERIFY(ui.click("resume"));
    WAIT_VERIFY(ui.dialog() != nullptr);
    ui.type("others", "train.max_steps=" + QString::number(paused + 2));
    QVERIFY(ui.click("accept"));
    QVERIFY(ui.waitForText("runState", "Finished"));
    QCOMPARE(read_status(run).step, paused + 2);

    QVERIFY(ui.click("checkpointsMode"));
    QVERIFY(ui.click("export"));
    QVERIFY(ui.choose("format", "Adapter"));
    ui.type("destination", fromPath(run.parent_path() / "adapter"));
    QVERIFY(ui.click("accept"));
    QVERIFY(ui.waitForText("exportBanner", "Exported"));
  }
};

TRAINYARD_TEST(GpuWindow)

}  // namespace trainyard

#include "gpu_window.moc"
