#pragma once

#include <QColor>
#include <functional>

#include "ui/charts/curves.h"

namespace trainyard {

/// One run in one chart, in the units of its axes.
struct Drawing {
  struct Placed {
    Mark mark = Mark::kCheckpoint;
    double x = 0;
    double y = 0;  ///< Of a spike. The other marks lie along the plot's edges.
  };

  QColor color;
  bool dimmed = false;
  Trace train;
  QPolygonF validation;
  QList<Placed> marks;
  bool hidesValues = false;  ///< Those up to 0, on a logarithmic axis.

  /// For a plot `width` pixels wide. The run's own marks appear only `withMarks`; spikes always do, in the loss.
  static Drawing of(const Curves& run, Measure measure, const ChartView& view, int width, bool withMarks);
};

using ToPixels = std::function<QPointF(QPointF)>;

/// The first of `drawings` lies on top.
void paintDrawings(QPainter& painter, const QList<Drawing>& drawings, const QRectF& plot, const ToPixels& toPixels);

}  // namespace trainyard
