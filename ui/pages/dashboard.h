#pragma once

#include <QWidget>

#include "ui/models/run_curves.h"
#include "ui/models/run_snapshot.h"

class QSplitter;

namespace trainyard {

class ChartGrid;
class DetailsPane;
class Tile;

/// A run's latest metrics, charts and details.
class Dashboard : public QWidget {
  Q_OBJECT
 public:
  Dashboard();

  /// The selected run comes first in both.
  void showRuns(const QList<RunSnapshot>& runs, const QList<RunCurves>& curves);
  void showLog();
  void showGroups();
  [[nodiscard]] ChartGrid* charts() const { return charts_; }

 protected:
  void showEvent(QShowEvent*) override { placeSplitter(); }
  void resizeEvent(QResizeEvent*) override;

 private:
  QLayout* makeTiles();
  void setUpSplitter();
  void placeSplitter();
  void showSummary(const RunSnapshot& run);

  Tile* lead_;
  Tile* score_;
  Tile* lr_;
  Tile* throughput_;
  Tile* timeLeft_;
  ChartGrid* charts_;
  DetailsPane* details_;
  QSplitter* splitter_;
};

}  // namespace trainyard
