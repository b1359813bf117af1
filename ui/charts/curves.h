#pragma once

#include <QColor>
#include <QString>

#include "ui/models/history.h"

class QPainter;

namespace trainyard {

struct RunSnapshot;

enum class Mark : std::uint8_t { kValidation, kCheckpoint, kChange, kRestart, kSkipped, kSpike, kBroken };

QString markName(Mark mark);
/// A validation point takes its run's colour, `ofRun`; the others have their own.
void drawMark(QPainter& painter, Mark mark, QPointF centre, const QColor& ofRun);

/// What the charts show of one run.
struct Curves {
  struct Marked {
    Mark mark = Mark::kCheckpoint;
    QList<double> steps;  ///< Rising.
  };

  QString path;
  int colorSlot = 0;
  History history;
  QList<Marked> marks;

  static Curves of(const RunSnapshot& run, int colorSlot);
};

/// How all linked charts look at their runs.
struct ChartView {
  Axis axis = Axis::kStep;
  double from = 0;
  double to = 1;
  double smoothing = 0;
  bool logarithmic = false;
  QString spotlit;  ///< A run beside which the others are dimmed.

  bool operator==(const ChartView&) const = default;
};

}  // namespace trainyard
