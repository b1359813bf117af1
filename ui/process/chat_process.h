#pragma once

#include <QObject>
#include <QStringDecoder>
#include <QStringList>

class QJsonObject;

namespace trainyard {

class CliProcess;

/// Streams one model's replies, from a `trainyard chat` that stays loaded between messages or from one
/// `trainyard generate` per prompt. The process starts with the first message, and no call blocks.
class ChatProcess : public QObject {
  Q_OBJECT
 public:
  ~ChatProcess() override { unload(); }

  /// `command` starts with chat or generate, and does not include the message. It is ignored if a chat is already
  /// loaded. Exactly one of replied() and failed() follows, unless unload() is called first.
  void ask(const QStringList& command, const QString& message);
  /// Stops the reply, keeping the text generated so far.
  void stop();
  /// Clears the conversation and keeps the model loaded. Do not call it during a reply.
  void clearHistory();
  /// Kills the process. No signal follows.
  void unload();

  [[nodiscard]] bool isBusy() const { return busy_; }
  [[nodiscard]] bool isLoaded() const { return process_ != nullptr; }

 signals:
  /// The status before the reply begins.
  void progressed(const QString& status);
  void textGenerated(const QString& text);
  /// `summary` gives the reply's length, and why it ended early if it did.
  void replied(const QString& summary);
  void failed(const QString& message);

 private:
  void start(const QStringList& arguments);
  void write(const QJsonObject& request);
  void readCompletion();
  void readEvents();
  void handleEvent(const QJsonObject& event);
  void handleExit(const QString& error);

  CliProcess* process_ = nullptr;
  bool isChat_ = false;
  bool ready_ = false;
  bool busy_ = false;
  bool stopping_ = false;
  bool hasHistory_ = false;
  bool pendingNewline_ = false;
  QStringDecoder decoder_{QStringDecoder::Utf8};
};

}  // namespace trainyard
