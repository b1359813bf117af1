#pragma once

#include <QString>
#include <functional>
#include <string>
#include <vector>

#include "modalities/traits.h"
#include "ui/models/run_curves.h"

// Decides which metrics get a chart and how each is drawn, from the table in metrics/metrics.h.

namespace trainyard {

struct ChartStyle {
  std::string metric;
  QString title;
  std::function<QString(double)> valueText;
  std::function<QString(double)> tickText;
  bool isDiagnostic = false;
  bool isSmoothed = true;
  bool startsAtZero = false;
  bool allowsLogScale = false;
};

/// A metric that is not in the table is a plain number, titled with its name.
ChartStyle chartStyleOf(const std::string& metric, const ModalityTraits& traits);

/// Returns the first run's leading metrics, and then every other that any of `runs` has, in the table's order and then
/// by name. The metrics that every run writes are included from the start, so that the layout does not jump.
std::vector<std::string> chartedMetrics(const QList<RunCurves>& runs);

}  // namespace trainyard
