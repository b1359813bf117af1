#include <unistd.h>

#include <QApplication>
#include <QDir>
#include <QLocale>
#include <QTemporaryDir>
#include <csignal>

#include "desktop.h"
#include "driver.h"
#include "support/registry.h"

namespace {

int startAndDie(const QString& recipe, const QString& home) {
  if (::setsid() < 0) return 1;
  trainyard::testing::Driver ui(recipe);
  if (!ui.waitForText("recipeName", ".yaml")) return 1;
  ui.type("train.epochs", "1000000");
  if (!ui.click("start") || !ui.waitForText("runState", "Running")) return 1;
  QDir(home).removeRecursively();
  return ::kill(-::getpid(), SIGKILL);
}

}  // namespace

int main(int argc, char** argv) {
  const QTemporaryDir home;
  qputenv("XDG_CONFIG_HOME", home.filePath("config").toUtf8());
  qputenv("XDG_STATE_HOME", home.filePath("state").toUtf8());
  if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");

  const QApplication application(argc, argv);
  const trainyard::testing::Desktop desktop(home.path());
  QApplication::setOrganizationName("trainyard");
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  qputenv("TRAINYARD_BIN_DIR", (QApplication::applicationDirPath() + "/../../bin").toUtf8());
  // A decimal comma must reach no recipe and no command.
  QLocale::setDefault(QLocale(QLocale::German));
  if (QApplication::arguments().value(1) == trainyard::testing::kStartAndDie) {
    qputenv("XDG_STATE_HOME", QApplication::arguments().value(3).toUtf8());
    return startAndDie(QApplication::arguments().value(2), home.path());
  }
  return trainyard::testing::run_tests(argc, argv);
}
