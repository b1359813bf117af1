#include "ui/models/invocation.h"

#include <QCoreApplication>
#include <QRegularExpression>
#include <QTimer>
#include <cmath>

#include "base/system.h"
#include "ui/support/background.h"
#include "ui/support/command_log.h"

namespace trainyard {

Refusal Refusal::from(const QString& text) {
  static const QRegularExpression keyed(R"(^\[([\w.]+)\] (.*)$)", QRegularExpression::DotMatchesEverythingOption);
  const auto match = keyed.match(text);
  return match.hasMatch() ? Refusal{match.captured(1), match.captured(2)} : Refusal{{}, text};
}

int percentIn(const QString& line) {
  static const QRegularExpression share(R"(: ([\d.]+) ?([kMGT]?)B? of ([\d.]+) ?([kMGT]?)B?(, .+ left)?$)");
  const auto match = share.match(line);
  const auto amount = [&match](int group) {
    return match.captured(group).toDouble() * std::pow(1000, QString(" kMGT").indexOf(match.captured(group + 1)));
  };
  return match.hasMatch() && amount(3) > 0 ? qRound(100 * amount(1) / amount(3)) : -1;
}

Invocation* Invocation::start(const QStringList& arguments, const QStringList& shown) {
  CommandLog::instance().note(shown.isEmpty() ? arguments : shown);
  auto* invocation = new Invocation(arguments);
  // The window that asked may be closed by then.
  connect(invocation, &Invocation::failed, [verb = arguments.value(0)](const Refusal& refusal) {
    qWarning("trainyard %s: %s", qUtf8Printable(verb), qUtf8Printable(refusal.text()));
  });
  return invocation;
}

Invocation* Invocation::startQuietly(const QStringList& arguments) { return new Invocation(arguments); }

Invocation::Invocation(const QStringList& arguments) : QObject(QCoreApplication::instance()) {
  process_.setProgram(fromPath(sibling_path("trainyard")));
  process_.setArguments(arguments);
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  environment.insert("TRAINYARD_LIVE_PROGRESS", "1");
  process_.setProcessEnvironment(environment);
  process_.setStandardInputFile(QProcess::nullDevice());
  connect(&process_, &QProcess::readyReadStandardError, this, &Invocation::readErrors);
  connect(&process_, &QProcess::finished, this, &Invocation::finish);
  connect(&process_, &QProcess::errorOccurred, this, [this](QProcess::ProcessError error) {
    if (error != QProcess::FailedToStart) return;
    fail(tr("Cannot start %1: %2").arg(process_.program(), process_.errorString()));
    deleteLater();
  });
  // Later, so that the caller has connected before a failure to start is reported.
  QTimer::singleShot(0, this, [this] { process_.start(); });
}

void Invocation::cancel() {
  cancelled_ = true;
  QTimer::singleShot(0, this, [this] { process_.terminate(); });
}

void Invocation::readErrors() {
  QList<QByteArray> lines = (partialLine_ + process_.readAllStandardError().replace('\r', '\n')).split('\n');
  partialLine_ = lines.takeLast();
  for (const QByteArray& line : lines) takeLine(QString::fromUtf8(line).trimmed());
}

void Invocation::takeLine(const QString& line) {
  static const QString errorMark = "error: ";

  if (line.isEmpty()) return;
  if (!error_.isEmpty()) {
    error_.append(line);
  } else if (line.startsWith(errorMark)) {
    error_.append(line.mid(errorMark.size()));
  } else {
    lastLine_ = line;
    emit progressed(line, percentIn(line));
  }
}

void Invocation::finish(int code, QProcess::ExitStatus status) {
  readErrors();
  takeLine(QString::fromUtf8(partialLine_).trimmed());
  if (status == QProcess::NormalExit && code == 0) {
    emit succeeded(QString::fromUtf8(process_.readAllStandardOutput()).trimmed());
  } else if (cancelled_) {
    emit cancelled();
  } else if (!error_.isEmpty()) {
    fail(error_.join('\n'));
  } else {
    fail(tr("trainyard %1 ended unexpectedly. %2").arg(process_.arguments().value(0), lastLine_).trimmed());
  }
  deleteLater();
}

void Invocation::fail(const QString& text) { emit failed(Refusal::from(text)); }

}  // namespace trainyard
