#pragma once

#include <QString>

#include <string>
#include <vector>
#include "recipe/choices.h"
#include "ui/models/history.h"

namespace trainyard {

struct RunSnapshot;

/// The kinds of event that the charts mark.
enum class Mark : std::uint8_t { kValidation, kCheckpoint, kChange, kRestart, kSkipped, kSpike, kNonFinite };

/// What the charts show of one run: its metrics and its marked steps.
struct RunCurves {
  struct MarkedSteps {
    Mark mark = Mark::kCheckpoint;
    QList<double> steps;  ///< Sorted.
  };

  QString path;
  int colorSlot = 0;
  History history;
  QList<MarkedSteps> marks;
  std::vector<std::string> leadingMetrics;  ///< The first one's chart has the marks.
  bool hasOtherLoss = false;                ///< Its loss is left out, since it is not the selected run's kind of loss.

  /// `selected` is the task of the selected run, which this one may be overlaid on.
  static RunCurves of(const RunSnapshot& run, int colorSlot, Task selected);
};

}  // namespace trainyard
