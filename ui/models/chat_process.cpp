#include "ui/models/chat_process.h"

#include <QCoreApplication>
#include <QEventLoopLocker>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QProcess>
#include <csignal>

#include "base/system.h"
#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/support/command_log.h"

namespace trainyard {
namespace {

QString remarkOn(const QJsonObject& reply) {
  const QString ending = reply["ending"].toString();
  const qsizetype tokens = reply["ids"].toArray().size();
  QStringList parts = {tokens == 1 ? Speaker::tr("1 token") : Speaker::tr("%1 tokens").arg(tokens)};
  if (ending == "interrupted") parts += Speaker::tr("stopped");
  if (ending == "max_new_tokens") parts += Speaker::tr("cut at the limit");
  if (ending == "context") parts += Speaker::tr("the context is full");
  if (reply["forgotten"].toInt() > 0) parts += Speaker::tr("the oldest messages are forgotten");
  if (reply.contains("seed")) parts += Speaker::tr("seed %1").arg(reply["seed"].toInteger());
  return dotted(parts);
}

}  // namespace

void Speaker::ask(const QStringList& command, const QString& message) {
  busy_ = true;
  stopping_ = false;
  if (process_ == nullptr) {
    isChat_ = command.first() == "chat";
    start(command + (isChat_ ? QStringList{"--json"} : QStringList{"--prompt", message}));
  } else {
    emit progressed(tr("Reading the message…"));
  }
  if (isChat_) write({{"content", message}});
}

void Speaker::start(const QStringList& arguments) {
  ready_ = remembers_ = owesNewline_ = false;
  decoder_.resetState();
  partialLine_.clear();
  error_.clear();
  // The application's, since deleting a process waits for its end.
  process_ = new QProcess(QCoreApplication::instance());
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  environment.insert("TRAINYARD_LIVE_PROGRESS", "1");
  // Two models share the cores, and threads that spin while they wait would take each other's.
  if (!environment.contains("OMP_WAIT_POLICY")) environment.insert("OMP_WAIT_POLICY", "passive");
  process_->setProcessEnvironment(environment);
  connect(process_, &QProcess::readyReadStandardOutput, this, &Speaker::readOutput);
  connect(process_, &QProcess::readyReadStandardError, this, &Speaker::readErrors);
  connect(process_, &QProcess::finished, this, &Speaker::finish);
  // Queued, since it may come from within start().
  const auto onError = [this, process = process_](QProcess::ProcessError error) {
    if (error != QProcess::FailedToStart || process != process_) return;
    const QString message = tr("Cannot start %1: %2").arg(process->program(), process->errorString());
    unload();
    emit failed(message);
  };
  connect(process_, &QProcess::errorOccurred, this, onError, Qt::QueuedConnection);
  CommandLog::instance().note(arguments);
  process_->start(fromPath(sibling_path("trainyard")), arguments);
  emit progressed(tr("Loading the model…"));
}

void Speaker::write(const QJsonObject& request) {
  process_->write(QJsonDocument(request).toJson(QJsonDocument::Compact) + '\n');
}

void Speaker::stop() {
  if (!busy_) return;
  if (ready_) {
    stopping_ = true;
    interrupt();
    return;
  }
  unload();
  emit replied(tr("Stopped"));
}

void Speaker::interrupt() {
  if (process_->processId() > 0) ::kill(static_cast<pid_t>(process_->processId()), SIGINT);
}

void Speaker::forget() {
  remembers_ = false;
  if (process_ != nullptr) write({{"command", "clear"}});
}

void Speaker::unload() {
  busy_ = ready_ = false;
  QProcess* process = std::exchange(process_, nullptr);
  if (process == nullptr) return;
  process->disconnect(this);
  if (process->state() == QProcess::NotRunning) {
    process->deleteLater();
    return;
  }
  // The application stays for the moment that this takes, even if its window is gone.
  connect(process, &QProcess::stateChanged, process, [process, stays = std::make_shared<QEventLoopLocker>()] {
    if (process->state() == QProcess::NotRunning) process->deleteLater();
  });
  process->kill();  // It only reads, so it has nothing to finish.
}

void Speaker::readOutput() {
  if (!isChat_) {
    // The last newline is the program's and not the model's, so each is held back until more follows.
    QString more = decoder_(process_->readAllStandardOutput());
    if (more.isEmpty()) return;
    if (owesNewline_) more.prepend('\n');
    owesNewline_ = more.endsWith('\n');
    emit spoke(owesNewline_ ? more.chopped(1) : more);
    return;
  }
  // All that has come is told at once, so that a fast model cannot keep the window laying out text.
  QString more;
  const auto tell = [&] {
    if (!more.isEmpty()) emit spoke(std::exchange(more, {}));
  };
  while (process_ != nullptr && process_->canReadLine()) {
    const QJsonObject event = QJsonDocument::fromJson(process_->readLine()).object();
    if (event["event"] == "text") {
      more += event["text"].toString();
    } else {
      tell();
      takeEvent(event);
    }
  }
  tell();
  // A signal that came before the chat had read its message did nothing.
  if (busy_ && stopping_) interrupt();
}

void Speaker::takeEvent(const QJsonObject& event) {
  const QString kind = event["event"].toString();
  if (kind == "ready") {
    ready_ = true;
    emit progressed(tr("Reading the message…"));
  } else if (kind == "reply") {
    busy_ = false;
    remembers_ = true;
    emit replied(remarkOn(event));
  } else if (kind == "error") {
    fail(event["message"].toString());
  }
}

void Speaker::readErrors() {
  static const QString errorMark = "error: ";

  QList<QByteArray> lines = (partialLine_ + process_->readAllStandardError()).split('\n');
  partialLine_ = lines.takeLast();
  for (const QByteArray& bytes : std::as_const(lines)) {
    const QString line = QString::fromUtf8(bytes).trimmed();
    if (!error_.isEmpty()) {
      error_ += '\n' + line;
    } else if (line.startsWith(errorMark)) {
      error_ = line.mid(errorMark.size());
    } else if (busy_ && !line.isEmpty()) {
      emit progressed(line);
    }
  }
}

void Speaker::finish() {
  readErrors();
  readOutput();
  if (process_ == nullptr) return;
  const bool succeeded = !isChat_ && process_->exitStatus() == QProcess::NormalExit && process_->exitCode() == 0;
  const bool owesAnswer = busy_ || remembers_;
  unload();
  if (succeeded) {
    emit replied({});
  } else if (owesAnswer) {
    const QString cause = error_.isEmpty() ? tr("The model's process ended, perhaps for want of memory.") : error_;
    fail(remembers_ ? tr("%1 It has forgotten this conversation.").arg(cause) : cause);
  }
}

void Speaker::fail(const QString& message) {
  busy_ = false;
  emit failed(message);
}

}  // namespace trainyard
