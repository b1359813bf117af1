#pragma once

#include <QEventLoopLocker>
#include <QProcess>
#include <QStringList>
#include <cstdint>
#include <optional>

#include "ui/support/ui_error.h"

namespace trainyard {

/// A running `trainyard` command. Every process that the window starts is one of these.
///
/// The application owns it and stays alive until it ends, even if the window is closed. It emits exactly one of
/// succeeded(), failed() and cancelled(), and then deletes itself.
class CliProcess : public QObject {
  Q_OBJECT
 public:
  /// Runs a command for the user. The command bar shows `arguments`, or `shown` if they name a temporary file.
  static CliProcess* start(const QStringList& arguments, const QStringList& shown = {});
  /// Runs a query that the user did not ask for, without showing it.
  static CliProcess* startQuietly(const QStringList& arguments);
  /// Runs a command for the user, with its standard input and output open as stream().
  static CliProcess* startStreaming(const QStringList& arguments);

  // ~QProcess emits finished() if the command is still running, and the other members are gone by then.
  ~CliProcess() override { process_.disconnect(this); }

  [[nodiscard]] QIODevice& stream() { return process_; }

  /// Sends SIGINT, which a chat takes as a request to end its reply.
  void interrupt();
  /// Sends SIGTERM. cancelled() follows, unless the command has already succeeded.
  void cancel();
  /// Like cancel(), but with SIGKILL: only for a command that writes no files.
  void kill();

 signals:
  /// `percent` is -1 if the total is unknown.
  void progressed(const QString& text, int percent);
  /// The command skipped one of its inputs, for this reason.
  void inputSkipped(const QString& reason);
  /// `output` is the standard output that was not read from stream().
  void succeeded(const QString& output);
  void failed(const trainyard::UiError& error);
  void cancelled();

 private:
  enum class Mode : std::uint8_t { kOneShot, kStreaming };

  CliProcess(const QStringList& arguments, Mode mode);

  void readMessages();
  void handleMessage(const QByteArray& line);
  void finish(int code, QProcess::ExitStatus status);

  QEventLoopLocker keepsApplication_;
  QProcess process_{this};
  QByteArray partialLine_;
  QString lastMessage_;
  std::optional<UiError> error_;
  bool cancelled_ = false;
};

}  // namespace trainyard
