#pragma once

#include <QColor>
#include <QPointF>

#include "ui/models/run_curves.h"

// The names and symbols of the marks on a chart.

class QPainter;

namespace trainyard {

QString markName(Mark mark);
/// A validation point is drawn in its run's colour, `ofRun`. Other marks have fixed colours.
void drawMark(QPainter& painter, Mark mark, QPointF centre, const QColor& ofRun);

}  // namespace trainyard
