#pragma once

#include <QWidget>

#include "ui/charts/chart_files.h"
#include "ui/charts/chart_style.h"
#include "ui/charts/chart_view.h"
#include "ui/models/run_snapshot.h"

class QBoxLayout;
class QMenu;

namespace trainyard {

class ChartBar;
class Readout;

/// One chart per metric for the selected and overlaid runs, with a shared view and cursor. The view follows new steps
/// until the user zooms or pans.
class ChartGrid : public QWidget {
  Q_OBJECT
 public:
  explicit ChartGrid(QWidget* parent = nullptr);

  /// The first of `curves` belongs to `selected`.
  void showRuns(const RunSnapshot& selected, const QList<RunCurves>& curves);
  /// Dims every other run. Dims none if `run` is not shown.
  void highlightRun(const QString& run);

 signals:
  void stepPicked(std::int64_t step);
  void branchRequested(std::int64_t checkpointStep);
  void failed(const QString& message);

 protected:
  void resizeEvent(QResizeEvent*) override;

 private:
  /// Shows one chart per metric, creating those that do not exist yet, and hides the rest.
  void arrange(const std::vector<std::string>& metrics, const ModalityTraits& traits);
  Chart* chartFor(const ChartStyle& style);
  void hover(const Chart& chart, std::optional<double> x, QPoint onScreen);
  void showMenu(Chart* chart, double x, QPoint onScreen);
  void addExports(QMenu* menu, Chart* chart);
  void askToExport(Chart* chart, ChartFormat format, const QString& suffix);
  void fit();
  void applyView();

  QAction* fit_;  ///< Enabled after the user zooms or pans.
  QAction* export_;
  ChartBar* bar_;
  Readout* readout_;
  QBoxLayout* qualityRows_;
  QBoxLayout* diagnosticRows_;
  QBoxLayout* allRows_;  ///< They scroll if there are too many.
  qsizetype perRow_ = 0;
  std::vector<std::string> metrics_;
  const ModalityTraits* traits_ = nullptr;
  QList<Chart*> charts_;  ///< Including the hidden charts of earlier runs.
  QList<RunCurves> curves_;
  QList<Checkpoint> checkpoints_;
  ChartView view_;
};

}  // namespace trainyard
