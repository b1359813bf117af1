#include "ui/process/chat_process.h"

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <utility>

#include "ui/process/cli_process.h"
#include "ui/support/format.h"

namespace trainyard {
namespace {

QString replySummary(const QJsonObject& reply) {
  const QString ending = reply["ending"].toString();
  const qsizetype tokens = reply["ids"].toArray().size();
  QStringList parts = {tokens == 1 ? ChatProcess::tr("1 token") : ChatProcess::tr("%1 tokens").arg(tokens)};
  if (ending == "interrupted") parts += ChatProcess::tr("stopped");
  if (ending == "max_new_tokens") parts += ChatProcess::tr("reached max new tokens");
  if (ending == "context") parts += ChatProcess::tr("the context window is full");
  if (reply["forgotten"].toInt() > 0) parts += ChatProcess::tr("the oldest messages were dropped");
  if (reply.contains("seed")) parts += ChatProcess::tr("seed %1").arg(reply["seed"].toInteger());
  return joinWithDots(parts);
}

}  // namespace

void ChatProcess::ask(const QStringList& command, const QString& message) {
  busy_ = true;
  stopping_ = false;
  if (process_ == nullptr) {
    isChat_ = command.first() == "chat";
    start(command + (isChat_ ? QStringList{"--json"} : QStringList{"--prompt", message}));
  } else {
    emit progressed(tr("Processing the prompt…"));
  }
  if (isChat_) write({{"content", message}});
}

void ChatProcess::start(const QStringList& arguments) {
  ready_ = hasHistory_ = pendingNewline_ = false;
  decoder_.resetState();
  process_ = CliProcess::startStreaming(arguments);
  connect(&process_->stream(), &QIODevice::readyRead, this,
          isChat_ ? &ChatProcess::readEvents : &ChatProcess::readCompletion);
  connect(process_, &CliProcess::progressed, this, [this](const QString& text) {
    if (busy_) emit progressed(text);
  });
  connect(process_, &CliProcess::failed, this, [this](const UiError& error) { handleExit(error.text()); });
  connect(process_, &CliProcess::succeeded, this, [this] {
    if (isChat_) {
      handleExit(tr("trainyard chat ended unexpectedly."));
      return;
    }
    unload();
    emit replied({});
  });
  emit progressed(tr("Loading the model…"));
}

void ChatProcess::write(const QJsonObject& request) {
  process_->stream().write(QJsonDocument(request).toJson(QJsonDocument::Compact) + '\n');
}

void ChatProcess::stop() {
  if (!busy_) return;
  if (ready_) {
    stopping_ = true;
    process_->interrupt();
    return;
  }
  unload();
  emit replied(tr("Stopped"));
}

void ChatProcess::clearHistory() {
  hasHistory_ = false;
  if (process_ != nullptr) write({{"command", "clear"}});
}

void ChatProcess::unload() {
  busy_ = ready_ = false;
  CliProcess* process = std::exchange(process_, nullptr);
  if (process == nullptr) return;
  process->disconnect(this);
  process->stream().disconnect(this);
  process->kill();
}

void ChatProcess::readCompletion() {
  // The final newline comes from the program and not the model, so hold each one back until more text follows.
  QString text = decoder_(process_->stream().readAll());
  if (text.isEmpty()) return;
  if (pendingNewline_) text.prepend('\n');
  pendingNewline_ = text.endsWith('\n');
  emit textGenerated(pendingNewline_ ? text.chopped(1) : text);
}

void ChatProcess::readEvents() {
  // Emit all available text at once, so that a fast model cannot keep the window busy with layout.
  QString text;
  const auto flush = [&] {
    if (!text.isEmpty()) emit textGenerated(std::exchange(text, {}));
  };
  while (process_ != nullptr && process_->stream().canReadLine()) {
    const QJsonObject event = QJsonDocument::fromJson(process_->stream().readLine()).object();
    if (event["event"] == "text") {
      text += event["text"].toString();
    } else {
      flush();
      handleEvent(event);
    }
  }
  flush();
  // Repeat the SIGINT: the chat ignores one that arrives before it has read the message.
  if (busy_ && stopping_) process_->interrupt();
}

void ChatProcess::handleEvent(const QJsonObject& event) {
  const QString kind = event["event"].toString();
  if (kind == "ready") {
    ready_ = true;
    emit progressed(tr("Processing the prompt…"));
  } else if (kind == "reply") {
    busy_ = false;
    hasHistory_ = true;
    emit replied(replySummary(event));
  } else if (kind == "error") {
    busy_ = false;
    emit failed(event["message"].toString());
  }
}

void ChatProcess::handleExit(const QString& error) {
  const bool isInUse = busy_ || hasHistory_;
  unload();
  if (isInUse) emit failed(hasHistory_ ? tr("%1 The model has lost this conversation's history.").arg(error) : error);
}

}  // namespace trainyard
