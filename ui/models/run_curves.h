#pragma once

#include <QString>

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

  static RunCurves of(const RunSnapshot& run, int colorSlot);
};

}  // namespace trainyard
