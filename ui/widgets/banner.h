#pragma once

#include <QFrame>

class QLabel;
class QProgressBar;
class QToolButton;

namespace trainyard {

/// A message in the page's flow. Hidden until it has one.
class Banner : public QFrame {
  Q_OBJECT
 public:
  explicit Banner(const QString& name);

  /// Each may `offer` an action, which the banner does not own.
  void showFailure(const QString& message, QAction* offer = nullptr, QAction* otherOffer = nullptr);
  void showSuccess(const QString& message, QAction* offer = nullptr);
  void showNote(const QString& message);
  /// A `percent` of -1 is unknown.
  void showProgress(const QString& message, int percent = -1, QAction* offer = nullptr);

  [[nodiscard]] QString message() const;

 private:
  void present(const char* role, const QIcon& symbol, const QString& message, QAction* offer);

  QToolButton* symbol_;
  QLabel* message_;
  QProgressBar* progress_;
  QToolButton* offer_;
  QToolButton* otherOffer_;
  QToolButton* dismiss_;
};

}  // namespace trainyard
