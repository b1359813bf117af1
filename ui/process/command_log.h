#pragma once

#include <QObject>
#include <QStringList>

namespace trainyard {

/// Returns the shell command line that runs `trainyard` with these arguments.
QString commandLine(const QStringList& arguments);

/// Announces each command that the window runs for the user.
class CommandLog : public QObject {
  Q_OBJECT
 public:
  static CommandLog& instance();

  void note(const QStringList& arguments) { emit ran(commandLine(arguments)); }

 signals:
  void ran(const QString& line);
};

}  // namespace trainyard
