#include <QApplication>
#include <QCommandLineParser>
#include <QLibraryInfo>
#include <QStandardPaths>
#include <QTranslator>
#include <clocale>
#include <cstdio>

#include "base/error.h"
#include "ui/pages/main_window.h"

namespace {

/// Loads NAME_LANGUAGE.qm from `folder`, if it is there.
void translate(const QString& name, const QString& folder) {
  auto* translator = new QTranslator(qApp);
  if (translator->load(QLocale(), name, "_", folder)) QApplication::installTranslator(translator);
}

}  // namespace

int main(int argc, char** argv) {
  const QApplication application(argc, argv);
  // QApplication adopts the user's locale, under which C routines would read and write 0.5 as 0,5.
  std::setlocale(LC_NUMERIC, "C");
  QApplication::setOrganizationName("trainyard");
  QApplication::setApplicationName("trainyard-gui");
  translate("qtbase", QLibraryInfo::path(QLibraryInfo::TranslationsPath));
  translate("trainyard", QStandardPaths::locate(QStandardPaths::GenericDataLocation, "trainyard/translations",
                                                QStandardPaths::LocateDirectory));

  QCommandLineParser parser;
  parser.setApplicationDescription(QObject::tr("Trainyard's window: starts, watches, steers and exports runs."));
  parser.addHelpOption();
  parser.addPositionalArgument("path", QObject::tr("A recipe or a run folder to open."), "[RECIPE_OR_RUN]");
  parser.process(application);
  if (parser.positionalArguments().size() > 1) {
    std::fputs("error: trainyard-gui takes one recipe or run folder at most.\n", stderr);
    return trainyard::kExitBadInput;
  }

  trainyard::MainWindow window(parser.positionalArguments().value(0));
  window.show();
  return QApplication::exec();
}
