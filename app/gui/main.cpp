#include <QApplication>
#include <QCommandLineParser>
#include <QLibraryInfo>
#include <QStandardPaths>
#include <QTranslator>
#include <clocale>

#include "base/error.h"
#include "base/system.h"
#include "built_with.h"
#include "terminal/report.h"
#include "ui/pages/main_window.h"

namespace {

/// Loads NAME_LANGUAGE.qm from `folder`, if it is there.
void translate(const QString& name, const QString& folder) {
  auto* translator = new QTranslator(qApp);
  if (translator->load(QLocale(), name, "_", folder)) QApplication::installTranslator(translator);
}

bool hasDisplay() {
  using trainyard::environment;
  return environment("DISPLAY") || environment("WAYLAND_DISPLAY") || environment("QT_QPA_PLATFORM");
}

int showError(const char* message) { return trainyard::report_error(trainyard::InputError(message)); }

}  // namespace

int main(int argc, char** argv) {
  // Without a display, Qt would abort before printing the help.
  const bool canShow = hasDisplay();
  if (!canShow) qputenv("QT_QPA_PLATFORM", "offscreen");
  const QApplication application(argc, argv);
  // QApplication adopts the user's locale, under which C routines would read and write 0.5 as 0,5.
  std::setlocale(LC_NUMERIC, "C");
  QApplication::setOrganizationName("trainyard");
  QApplication::setApplicationName("trainyard-gui");
  QApplication::setApplicationVersion(trainyard::built_with::kTrainyard);
  QApplication::setDesktopFileName("org.trainyard.Trainyard");
  translate("qtbase", QLibraryInfo::path(QLibraryInfo::TranslationsPath));
  translate("trainyard", QStandardPaths::locate(QStandardPaths::GenericDataLocation, "trainyard/translations",
                                                QStandardPaths::LocateDirectory));

  QCommandLineParser parser;
  parser.setApplicationDescription(
      QObject::tr("Trainyard's window: starts, monitors, controls and exports runs.\n\nExamples:\n  trainyard gui\n  "
                  "trainyard gui recipe.yaml"));
  parser.addHelpOption();
  parser.addVersionOption();
  parser.addPositionalArgument("path", QObject::tr("A recipe or a run folder to open."), "[RECIPE_OR_RUN]");
  parser.process(application);
  if (parser.positionalArguments().size() > 1)
    return showError("trainyard-gui takes one recipe or run folder at most.");
  if (!canShow) return showError("There is no display. Over SSH, use `ssh -X`, or the commands of `trainyard --help`.");

  trainyard::MainWindow window(parser.positionalArguments().value(0));
  window.show();
  return QApplication::exec();
}
