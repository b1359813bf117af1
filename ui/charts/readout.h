#pragma once

#include <QStringList>
#include <QWidget>

namespace trainyard {

class Chart;

/// The box beside the cursor that lists each run's raw and smoothed value there.
class Readout : public QWidget {
  Q_OBJECT
 public:
  explicit Readout(QWidget* parent);

  /// `x` is the position of a step on the chart's axis.
  void showAt(const Chart& chart, double x, QPoint onScreen);
  /// The displayed rows, with tabs between cells.
  [[nodiscard]] QStringList lines() const;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  struct Line {
    QColor color;  ///< Unset in the header row.
    QStringList cells;
  };

  void fitToLines();

  QList<Line> lines_;
  QList<int> widths_;
};

}  // namespace trainyard
