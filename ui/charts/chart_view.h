#pragma once

#include <QString>

#include "ui/models/history.h"

namespace trainyard {

/// The view that all linked charts share.
struct ChartView {
  Axis axis = Axis::kStep;
  double from = 0;
  double to = 1;
  double smoothing = 0;
  bool logarithmic = false;
  QString highlightedRun;  ///< If set, the other runs are dimmed.

  bool operator==(const ChartView&) const = default;
};

}  // namespace trainyard
