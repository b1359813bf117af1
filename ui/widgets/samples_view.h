#pragma once

#include <QWidget>

#include "ui/models/run_snapshot.h"

class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QTableView;

namespace trainyard {

class TableModel;

/// The samples of one step, highest loss first, with the text of the selected sample.
class SamplesView : public QWidget {
  Q_OBJECT
 public:
  SamplesView();

  void showRun(const RunSnapshot& run);
  void showStep(std::int64_t step);

 private:
  void showMessage(const QString& message);
  void showSelected();

  QString run_;
  Recipe recipe_;
  int request_ = 0;  ///< Incremented per request, so that stale results are dropped.
  QLineEdit* step_;
  TableModel* model_;
  QTableView* table_;
  QPlainTextEdit* text_;
  QWidget* found_;
  QLabel* message_;
  QStringList texts_;
};

}  // namespace trainyard
