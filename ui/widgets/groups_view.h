#pragma once

#include <QWidget>

#include "run/logging/group_log.h"
#include "ui/models/run_snapshot.h"

class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QTableView;

namespace trainyard {

class TableModel;

/// The prompts of one GRPO step, beside the completions of the selected prompt, best first. It follows the run's latest
/// step until the user picks a step or a prompt. Reads nothing while hidden.
class GroupsView : public QWidget {
  Q_OBJECT
 public:
  GroupsView();

  void showRun(const RunSnapshot& run);
  void showStep(std::int64_t step);

 protected:
  void showEvent(QShowEvent*) override { load(); }

 private:
  void connectControls();
  void load();
  void showGroups(std::vector<CompletionGroup> groups);
  void showMessage(const QString& message);
  void showSelected();

  QString run_;
  std::int64_t latest_ = 0;
  std::int64_t picked_ = 0;  ///< The step to show while not following.
  std::int64_t loaded_ = 0;  ///< The step that is shown or being read.
  bool isReading_ = false;   ///< One read at a time, or a fast run would queue them up.
  std::vector<CompletionGroup> groups_;
  QLineEdit* step_;
  QAction* follow_;
  QLabel* summary_;
  TableModel* model_;
  QTableView* table_;
  QPlainTextEdit* text_;
  QLabel* message_;
};

}  // namespace trainyard
