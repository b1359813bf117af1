#pragma once

#include <QObject>
#include <QStringList>

namespace trainyard {

/// `trainyard` with these arguments, as it would be typed in a shell.
QString commandLine(const QStringList& arguments);

/// Tells of each command that the window runs on the user's behalf.
class CommandLog : public QObject {
  Q_OBJECT
 public:
  static CommandLog& instance();

  void note(const QStringList& arguments) { emit ran(commandLine(arguments)); }

 signals:
  void ran(const QString& line);
};

}  // namespace trainyard
