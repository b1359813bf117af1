#pragma once

#include <QObject>
#include <QStringDecoder>
#include <QStringList>

class QJsonObject;
class QProcess;

namespace trainyard {

/// One model that answers in a stream: a `trainyard chat` that stays loaded between messages, or a `trainyard generate`
/// for each text. Its process starts with the first message, and nothing here waits for it.
class Speaker : public QObject {
  Q_OBJECT
 public:
  ~Speaker() override { unload(); }

  /// `command` begins with chat or generate, and lacks the message. A chat that is loaded goes on as it was started.
  /// Exactly one of replied() and failed() follows, unless unload() comes first.
  void ask(const QStringList& command, const QString& message);
  /// Ends the reply, which is kept as far as it came.
  void stop();
  /// Forgets all that was said, and stays loaded. Not during a reply.
  void forget();
  /// Ends the process. No signal follows.
  void unload();

  [[nodiscard]] bool isBusy() const { return busy_; }
  [[nodiscard]] bool isLoaded() const { return process_ != nullptr; }

 signals:
  /// What it does before the reply begins.
  void progressed(const QString& line);
  void spoke(const QString& more);
  /// `remark` says how long the reply is, or why it ended early.
  void replied(const QString& remark);
  void failed(const QString& message);

 private:
  void start(const QStringList& arguments);
  void write(const QJsonObject& request);
  void interrupt();
  void readOutput();
  void readErrors();
  void takeEvent(const QJsonObject& event);
  void finish();
  void fail(const QString& message);

  QProcess* process_ = nullptr;
  bool isChat_ = false;
  bool ready_ = false;
  bool busy_ = false;
  bool stopping_ = false;
  bool remembers_ = false;
  bool owesNewline_ = false;
  QStringDecoder decoder_{QStringDecoder::Utf8};
  QByteArray partialLine_;
  QString error_;
};

}  // namespace trainyard
