#pragma once

#include <QDialog>

#include "ui/models/recipe_draft.h"
#include "ui/models/run_snapshot.h"

class QBoxLayout;
class QComboBox;
class QLabel;

namespace trainyard {

/// A dialog that deletes itself when closed, and whose answer is a call of the `trainyard` program.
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
  QBoxLayout* rows_;
  QPushButton* accept_;
};

/// Picks the checkpoint to go on from, and what to change on the way.
class ResumeDialog : public CommandDialog {
  Q_OBJECT
 public:
  /// `step` is the checkpoint that is chosen at first.
  ResumeDialog(RunSnapshot run, std::int64_t step, QWidget* parent);

  [[nodiscard]] QStringList arguments() const override;

 private:
  [[nodiscard]] const Checkpoint& chosen() const;
  [[nodiscard]] QString obstacle() const;
  void refresh();

  RunSnapshot run_;
  RecipeDraft draft_;
  QComboBox* from_;
  QLabel* outcome_;
};

}  // namespace trainyard
