#include <QApplication>
#include <QLocale>
#include <QTemporaryDir>

#include "desktop.h"
#include "support/registry.h"

int main(int argc, char** argv) {
  const QTemporaryDir home;
  qputenv("XDG_CONFIG_HOME", home.filePath("config").toUtf8());
  qputenv("XDG_STATE_HOME", home.filePath("state").toUtf8());
  if (qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) qputenv("QT_QPA_PLATFORM", "offscreen");

  // Qt Test ends a test after five minutes, and a real model takes longer.
  if (qEnvironmentVariableIsSet("TRAINYARD_UI_RECIPE")) qputenv("QTEST_FUNCTION_TIMEOUT", "14400000");

  const QApplication application(argc, argv);
  const trainyard::testing::Desktop desktop(home.path());
  QApplication::setOrganizationName("trainyard");
  QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
  qputenv("TRAINYARD_BIN_DIR", (QApplication::applicationDirPath() + "/../../bin").toUtf8());
  // A decimal comma must reach no recipe and no command.
  QLocale::setDefault(QLocale(QLocale::German));
  return trainyard::testing::run_tests(argc, argv);
}
