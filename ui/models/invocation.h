#pragma once

#include <QEventLoopLocker>
#include <QProcess>
#include <QStringList>

namespace trainyard {

/// Why the `trainyard` program gave up.
struct Refusal {
  QString key;  ///< The setting at fault, if it names one.
  QString message;

  /// From a message that may begin with "[key] ".
  static Refusal from(const QString& text);
  [[nodiscard]] QString text() const { return key.isEmpty() ? message : "[" + key + "] " + message; }
};

/// How far a line of progress such as "Downloading: 50 MB of 200 MB" says its task is, or -1.
int percentIn(const QString& line);

/// One call of the `trainyard` program. It belongs to the application, which stays until the call ends even when its
/// window is closed, and it deletes itself after emitting one of succeeded() and failed().
class Invocation : public QObject {
  Q_OBJECT
 public:
  /// The window shows the command, or `shown` where the arguments name a temporary file.
  static Invocation* start(const QStringList& arguments, const QStringList& shown = {});
  /// For a look-up that the user did not ask for.
  static Invocation* startQuietly(const QStringList& arguments);

  /// Ends the program; only cancelled() follows, unless it had already succeeded.
  void cancel();

 signals:
  /// A line of standard error. `percent` is -1 if the line has none.
  void progressed(const QString& line, int percent);
  void succeeded(const QString& output);
  void failed(const trainyard::Refusal& refusal);
  void cancelled();

 private:
  explicit Invocation(const QStringList& arguments);
  void readErrors();
  void takeLine(const QString& line);
  void finish(int code, QProcess::ExitStatus status);
  void fail(const QString& text);

  QEventLoopLocker keepsApplication_;
  QProcess process_;
  QByteArray partialLine_;
  QString lastLine_;
  QStringList error_;
  bool cancelled_ = false;
};

}  // namespace trainyard
