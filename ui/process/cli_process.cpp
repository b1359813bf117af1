#include "ui/process/cli_process.h"

#include <QCoreApplication>
#include <QTimer>
#include <csignal>

#include "base/messages.h"
#include "base/system.h"
#include "ui/process/command_log.h"
#include "ui/support/background.h"

namespace trainyard {

CliProcess* CliProcess::start(const QStringList& arguments, const QStringList& shown) {
  CommandLog::instance().note(shown.isEmpty() ? arguments : shown);
  auto* process = new CliProcess(arguments, Mode::kOneShot);
  // Also log the error, because the window may be closed by then.
  connect(process, &CliProcess::failed, [verb = arguments.value(0)](const UiError& error) {
    qWarning("trainyard %s: %s", qUtf8Printable(verb), qUtf8Printable(error.text()));
  });
  return process;
}

CliProcess* CliProcess::startQuietly(const QStringList& arguments) { return new CliProcess(arguments, Mode::kOneShot); }

CliProcess* CliProcess::startStreaming(const QStringList& arguments) {
  CommandLog::instance().note(arguments);
  return new CliProcess(arguments, Mode::kStreaming);
}

CliProcess::CliProcess(const QStringList& arguments, Mode mode) : QObject(QCoreApplication::instance()) {
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  environment.insert(kJsonMessagesVariable, "1");
  if (mode == Mode::kOneShot) {
    process_.setStandardInputFile(QProcess::nullDevice());
  } else if (!environment.contains("OMP_WAIT_POLICY")) {
    // Two chat models share the cores, and spinning OpenMP threads would starve the other model.
    environment.insert("OMP_WAIT_POLICY", "passive");
  }
  process_.setProcessEnvironment(environment);

  connect(&process_, &QProcess::readyReadStandardError, this, &CliProcess::readMessages);
  connect(&process_, &QProcess::finished, this, &CliProcess::finish);
  const auto onError = [this](QProcess::ProcessError error) {
    if (error != QProcess::FailedToStart) return;
    emit failed({.message = tr("Cannot start %1: %2").arg(process_.program(), process_.errorString())});
    deleteLater();
  };
  // Queued, because QProcess::start() may report the error before the caller has connected.
  connect(&process_, &QProcess::errorOccurred, this, onError, Qt::QueuedConnection);
  process_.start(fromPath(sibling_path("trainyard")), arguments);
}

void CliProcess::interrupt() {
  if (process_.processId() > 0) ::kill(static_cast<pid_t>(process_.processId()), SIGINT);
}

void CliProcess::cancel() {
  cancelled_ = true;
  QTimer::singleShot(0, this, [this] { process_.terminate(); });
}

void CliProcess::kill() {
  cancelled_ = true;
  process_.kill();
}

void CliProcess::readMessages() {
  // A tool such as pip redraws its progress with carriage returns.
  QList<QByteArray> lines = (partialLine_ + process_.readAllStandardError().replace('\r', '\n')).split('\n');
  partialLine_ = lines.takeLast();
  for (const QByteArray& line : std::as_const(lines)) handleMessage(line);
}

void CliProcess::handleMessage(const QByteArray& line) {
  const Message message = parse_message(line.trimmed().toStdString());
  if (message.text.empty() || error_) return;
  lastMessage_ = QString::fromStdString(message.text);
  if (message.kind == MessageKind::kError) {
    error_ = UiError::from(*message.error);
  } else if (message.error) {
    emit inputSkipped(lastMessage_);
  } else if (message.kind != MessageKind::kNotice) {  // Notices are repeated in the result or in the run's events.
    const std::optional<double> fraction = message.fraction();
    emit progressed(lastMessage_, fraction ? qRound(100 * *fraction) : -1);
  }
}

void CliProcess::finish(int code, QProcess::ExitStatus status) {
  readMessages();
  handleMessage(partialLine_);
  const QString verb = process_.arguments().value(0);
  if (status == QProcess::NormalExit && code == 0) {
    emit succeeded(QString::fromUtf8(process_.readAllStandardOutput()).trimmed());
  } else if (cancelled_) {
    emit cancelled();
  } else if (error_) {
    emit failed(*error_);
  } else if (status == QProcess::CrashExit && code == SIGKILL) {
    emit failed({.message = tr("trainyard %1 was killed, possibly because memory ran out.").arg(verb)});
  } else {
    emit failed({.message = tr("trainyard %1 ended unexpectedly. %2").arg(verb, lastMessage_).trimmed()});
  }
  deleteLater();
}

}  // namespace trainyard
