#pragma once

#include <QWidget>

#include "ui/charts/chart_files.h"
#include "ui/charts/curves.h"
#include "ui/models/run_snapshot.h"

class QMenu;

namespace trainyard {

class ChartBar;
class Readout;

/// The charts of a run and of those laid over it, with one view and one cursor. They follow the runs until the user
/// zooms or pans.
class ChartGrid : public QWidget {
  Q_OBJECT
 public:
  explicit ChartGrid(QWidget* parent = nullptr);

  /// `curves` begins with those of `selected`.
  void showRuns(const RunSnapshot& selected, const QList<Curves>& curves);
  /// Dims all runs but this one, or none if it is not among them.
  void spotlight(const QString& run);

 signals:
  void stepPicked(std::int64_t step);
  void branchRequested(std::int64_t checkpointStep);
  void failed(const QString& message);

 protected:
  void resizeEvent(QResizeEvent*) override;

 private:
  Chart* addChart(const char* name, Chart* chart);
  void hover(const Chart& chart, std::optional<double> x, QPoint onScreen);
  void offerMenu(Chart* chart, double x, QPoint onScreen);
  void addExports(QMenu* menu, Chart* chart);
  void askToExport(Chart* chart, ChartFormat format, const QString& suffix);
  void fit();
  void applyView();

  QAction* fit_;  ///< Enabled while the charts do not follow.
  QAction* export_;
  ChartBar* bar_;
  Readout* readout_;
  QWidget* lowerRow_ = nullptr;
  Chart* accuracy_ = nullptr;
  Chart* wordErrors_ = nullptr;
  Chart* throughput_ = nullptr;
  QList<Chart*> charts_;
  QList<Curves> curves_;
  QList<Checkpoint> checkpoints_;
  ChartView view_;
};

}  // namespace trainyard
