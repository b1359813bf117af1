#pragma once

#include <QWidget>

#include "ui/models/run_snapshot.h"

class QSplitter;

namespace trainyard {

class ChartGrid;
class DetailsPane;
class Tile;

/// How a run is doing: its latest figures, its charts and its details.
class Dashboard : public QWidget {
  Q_OBJECT
 public:
  Dashboard();

  void showRun(const RunSnapshot& run);
  void showLog();

 private:
  QLayout* makeTiles();
  void setUpSplitter();
  void showFigures(const RunSnapshot& run);

  Tile* loss_;
  Tile* accuracy_;
  Tile* rate_;
  Tile* throughput_;
  Tile* timeLeft_;
  ChartGrid* charts_;
  DetailsPane* details_;
  QSplitter* splitter_;
};

}  // namespace trainyard
