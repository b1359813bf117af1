#pragma once

#include <QPointer>

#include "ui/models/invocation.h"

namespace trainyard {

class RecipeDocument;

/// Calls `trainyard` on a recipe as it is being edited, through a temporary file. A new call cancels the last.
class RecipeCall : public QObject {
  Q_OBJECT
 public:
  struct Request {
    QStringList command;  ///< The words before the recipe.
    QStringList options;  ///< Those after it.
    bool isQuiet = false;
    /// It has its purpose even when nobody is left to read the result.
    bool outlivesWindow = false;
  };

  explicit RecipeCall(RecipeDocument* document) : document_(document) {}
  RecipeCall(const RecipeCall&) = delete;
  RecipeCall& operator=(const RecipeCall&) = delete;
  ~RecipeCall() override { abandon(); }

  void start(const Request& request);
  /// No signal follows, unless a call that outlives the window succeeds all the same.
  void cancel();
  void abandon();
  [[nodiscard]] bool isBusy() const { return isBusy_; }
  [[nodiscard]] bool isLaunching() const { return isBusy_ && outlivesWindow_; }

 signals:
  void progressed(const QString& line, int percent);
  void succeeded(const QString& output);
  void failed(const trainyard::Refusal& refusal);

 private:
  void follow(Invocation* invocation);

  RecipeDocument* document_;
  QPointer<Invocation> invocation_;
  int calls_ = 0;
  bool isBusy_ = false;
  bool outlivesWindow_ = false;
};

/// Whether an offline call failed only for want of a download.
inline bool needsDownload(const Refusal& refusal) { return refusal.message.contains("HF_HUB_OFFLINE"); }

}  // namespace trainyard
