#include "ui/process/command_log.h"

#include "base/format.h"

namespace trainyard {

QString commandLine(const QStringList& arguments) {
  QStringList words = {"trainyard"};
  for (const QString& argument : arguments) {
    // --json is only for the window to parse the output.
    if (argument != "--json") words.append(QString::fromStdString(shell_quote(argument.toStdString())));
  }
  return words.join(' ');
}

CommandLog& CommandLog::instance() {
  static CommandLog log;
  return log;
}

}  // namespace trainyard
