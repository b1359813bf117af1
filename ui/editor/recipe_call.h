#pragma once

#include <QPointer>

#include "ui/process/cli_process.h"

namespace trainyard {

class RecipeDocument;

/// Runs `trainyard` on the recipe being edited, through a temporary file. A new call cancels the previous one.
class RecipeCall : public QObject {
  Q_OBJECT
 public:
  struct Request {
    QStringList command;  ///< The arguments before the recipe's path.
    QStringList options;  ///< The arguments after the recipe's path.
    bool isQuiet = false;
    /// The command keeps running if the window is closed.
    bool outlivesWindow = false;
  };

  explicit RecipeCall(RecipeDocument* document) : document_(document) {}
  RecipeCall(const RecipeCall&) = delete;
  RecipeCall& operator=(const RecipeCall&) = delete;
  ~RecipeCall() override { abandon(); }

  void start(const Request& request);
  /// No signal is emitted afterwards, unless a command with `outlivesWindow` still succeeds.
  void cancel();
  void abandon();
  [[nodiscard]] bool isBusy() const { return isBusy_; }
  [[nodiscard]] bool isLaunching() const { return isBusy_ && outlivesWindow_; }

 signals:
  void progressed(const QString& line, int percent);
  void succeeded(const QString& output);
  void failed(const trainyard::UiError& error);

 private:
  void follow(CliProcess* process);

  RecipeDocument* document_;
  QPointer<CliProcess> process_;
  int calls_ = 0;
  bool isBusy_ = false;
  bool outlivesWindow_ = false;
};

}  // namespace trainyard
