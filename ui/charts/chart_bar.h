#pragma once

#include <QMap>
#include <QWidget>

#include "ui/charts/curves.h"

class QActionGroup;
class QLabel;
class QSlider;

namespace trainyard {

/// The controls above the charts, which are remembered, and the key to their marks.
class ChartBar : public QWidget {
  Q_OBJECT
 public:
  /// `fit` has a button while it is enabled.
  ChartBar(QAction* fit, QAction* exportChart);

  /// Sets what the controls say, and leaves the rest of `view`.
  void applyTo(ChartView& view) const;
  /// Shows the keys of the marks that this run has.
  void explain(const Curves& run, bool countsImages);

 signals:
  void changed();

 private:
  QWidget* makeAxes();

  QActionGroup* axes_;
  QAction* logarithmic_;
  QSlider* smoothing_;
  QMap<Mark, QLabel*> keys_;
};

}  // namespace trainyard
