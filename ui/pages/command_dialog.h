#pragma once

#include <QDialog>

class QBoxLayout;
class QLabel;

namespace trainyard {

/// A dialog that deletes itself when closed, and whose answer is a call of the `trainyard` program, which it shows.
class CommandDialog : public QDialog {
  Q_OBJECT
 public:
  [[nodiscard]] virtual QStringList arguments() const = 0;

 protected:
  CommandDialog(const QString& title, const QString& verb, QWidget* parent);

  bool event(QEvent* event) override;

  void addRow(const QString& name, QLayout* content);
  void addWidget(QWidget* widget);
  /// Disables the button that accepts, with `obstacle` as the reason, or enables it if that is empty.
  void setObstacle(const QString& obstacle);

 private:
  void followEdits();

  QBoxLayout* rows_;
  QLabel* command_;
  QPushButton* accept_;
};

}  // namespace trainyard
