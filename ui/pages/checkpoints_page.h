#pragma once

#include <QWidget>

#include "ui/models/run_snapshot.h"

class QLabel;
class QTableView;

namespace trainyard {

class Banner;
class TableModel;

/// A run's checkpoints, to resume from or to export.
class CheckpointsPage : public QWidget {
  Q_OBJECT
 public:
  CheckpointsPage();

  /// `resumeObstacle` is why the run cannot be resumed now, or empty.
  void showRun(const RunSnapshot& run, const QString& resumeObstacle);

 signals:
  void resumeRequested(std::int64_t step);

 private:
  QWidget* makeCard();
  [[nodiscard]] std::optional<std::int64_t> selectedStep() const;
  void askToExport();
  void runExport(const QStringList& arguments, const QString& destination);
  void refresh();

  RunSnapshot run_;
  QString resumeObstacle_;
  bool exporting_ = false;
  QAction* resume_;
  QAction* export_;
  Banner* banner_;
  TableModel* model_;
  QTableView* table_;
  QLabel* summary_;
  QWidget* empty_;
};

}  // namespace trainyard
