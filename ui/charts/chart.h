#pragma once

#include <QFrame>
#include <QTimer>
#include <functional>
#include <optional>

#include "ui/charts/series.h"

class QCPGraph;
class QCPItemStraightLine;
class QCustomPlot;
class QLabel;

namespace trainyard {

struct ChartStyle {
  QString title;
  std::function<QString(double)> valueText;
  std::function<QString(double)> tickText;
  bool smooths = true;
  bool startsAtZero = false;
};

/// One measure against steps: a smoothed curve over the faint raw one, validation as points, saves as marks on the
/// axis. Its owner sets the steps in view and the cursor, which is how charts are linked.
class Chart : public QFrame {
  Q_OBJECT
 public:
  explicit Chart(ChartStyle style, QWidget* parent = nullptr);

  void setTitle(const QString& title);
  void setData(const Series& train, const Series& validation, const QList<double>& saves);
  void setSmoothing(double weight);
  void setSteps(double from, double to);
  void setCursorStep(std::optional<double> step);

  /// What the plot holds, after smoothing and decimation.
  struct Drawn {
    Series raw;
    Series smooth;
    Series validation;
    Series saves;
    double from = 0;
    double to = 0;
  };
  [[nodiscard]] Drawn drawn() const;

 signals:
  void stepsMoved(double from, double to);
  void fitRequested();
  void hovered(std::optional<double> step);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void setUpAxes();
  void setUpGraphs();
  void applyTheme();
  void redraw();
  void fitValues();
  void drawMarks(const Series& raw);

  ChartStyle style_;
  QLabel* title_;
  QLabel* readout_;
  QCustomPlot* plot_;
  QCPGraph* rawGraph_ = nullptr;
  QCPGraph* smoothGraph_ = nullptr;
  QCPGraph* validationGraph_ = nullptr;
  QCPGraph* saveGraph_ = nullptr;
  QCPGraph* brokenGraph_ = nullptr;
  QCPItemStraightLine* cursor_ = nullptr;
  QTimer redrawTimer_;
  Series train_;
  Series smooth_;
  Series validation_;
  QList<double> saves_;
  double smoothing_ = 0;
};

}  // namespace trainyard
