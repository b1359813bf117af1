#pragma once

#include <QFrame>
#include <QTimer>
#include <functional>
#include <optional>

#include "ui/charts/drawing.h"

class QCustomPlot;
class QLabel;

namespace trainyard {

struct ChartStyle {
  Measure measure = Measure::kLoss;
  QString title;
  std::function<QString(double)> valueText;
  std::function<QString(double)> tickText;
  bool smooths = true;
  bool startsAtZero = false;
  bool takesLogarithm = false;
};

/// One measure of some runs: a smoothed curve over the faint raw one, validation as rings, and marks for what happened.
/// Its owner sets the view and the cursor, which is how charts are linked.
class Chart : public QFrame {
  Q_OBJECT
 public:
  explicit Chart(ChartStyle style, QWidget* parent = nullptr);

  [[nodiscard]] const ChartStyle& looks() const { return style_; }
  void setTitle(const QString& title);
  /// The first is the selected run.
  void setRuns(const QList<Curves>& runs);
  void setView(ChartView view);
  void setCursorPlace(std::optional<double> x);

  [[nodiscard]] const QList<Curves>& runs() const { return runs_; }
  [[nodiscard]] const ChartView& view() const { return view_; }
  /// How far along the x axis a pointer may miss what it aims at.
  [[nodiscard]] double reach() const { return 4 * (view_.to - view_.from) / width(); }
  [[nodiscard]] QPointF toPixels(QPointF point) const;
  /// As last drawn, one for each run.
  [[nodiscard]] const QList<Drawing>& drawings() const { return drawings_; }

  /// Draws `background`, then the plot without its title into `area`.
  void paintInto(QPaintDevice& device, const QRect& area, const std::function<void(QPainter&)>& background);

 signals:
  void moved(double from, double to);
  void fitRequested();
  void hovered(std::optional<double> x, QPoint onScreen);
  void picked(double x);
  void menuRequested(double x, QPoint onScreen);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void setUpAxes();
  void applyTheme();
  void replotSoon();
  void prepare();
  void fitValues();
  void paintCursor(QPainter& painter) const;

  ChartStyle style_;
  QLabel* title_;
  QLabel* remark_;
  QCustomPlot* plot_;
  QList<Curves> runs_;
  ChartView view_;
  QList<Drawing> drawings_;
  std::optional<double> cursor_;
  QPoint pressedAt_;
  double clickedPlace_ = 0;
  QTimer loneClick_;  ///< Runs for as long as a click may yet become a double one.
};

}  // namespace trainyard
