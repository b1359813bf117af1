#pragma once

#include <QWidget>
#include <array>

#include "ui/models/run_snapshot.h"

class QAction;

namespace trainyard {

class Chart;

/// A run's four charts, with one range of steps, one cursor and one smoothing. They follow the run until the user
/// zooms or pans.
class ChartGrid : public QWidget {
  Q_OBJECT
 public:
  explicit ChartGrid(QWidget* parent = nullptr);

  void showRun(const RunSnapshot& run);

 private:
  QLayout* makeToolbar();
  void link(Chart* chart);
  void showSteps(double from, double to);
  void fit();

  Chart* loss_;
  Chart* accuracy_;
  Chart* rate_;
  Chart* throughput_;
  std::array<Chart*, 4> charts_;
  QAction* fit_;  ///< Enabled while the charts do not follow.
  QString path_;
  double lastStep_ = 0;
};

}  // namespace trainyard
