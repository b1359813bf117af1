#pragma once

#include <QWidget>

#include "ui/models/run_snapshot.h"

class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QTableView;

namespace trainyard {

class TableModel;

/// What one step trained on, the highest loss first, with the text of the selected sample.
class SamplesView : public QWidget {
  Q_OBJECT
 public:
  SamplesView();

  void showRun(const RunSnapshot& run);
  void showStep(std::int64_t step);

 private:
  void say(const QString& message);
  void showSelected();

  QString run_;
  Recipe recipe_;
  int request_ = 0;  ///< Counts up, so that a late answer to an earlier one is dropped.
  QLineEdit* step_;
  TableModel* model_;
  QTableView* table_;
  QPlainTextEdit* text_;
  QWidget* found_;
  QLabel* message_;
  QStringList texts_;
};

}  // namespace trainyard
