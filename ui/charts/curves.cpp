#include "ui/charts/curves.h"

#include <QPainter>
#include <algorithm>

#include "ui/models/run_snapshot.h"
#include "ui/theme/theme.h"

namespace trainyard {
namespace {

QList<double> stepsOf(const QList<Event>& events, std::initializer_list<std::string_view> types) {
  QList<double> steps;
  for (const Event& event : events) {
    if (std::ranges::count(types, event.type) > 0) steps.append(static_cast<double>(event.step));
  }
  std::ranges::sort(steps);
  return steps;
}

void fill(QPainter& painter, Ink ink, const QPolygonF& shape) {
  painter.setPen(Qt::NoPen);
  painter.setBrush(color(ink));
  painter.drawPolygon(shape);
}

}  // namespace

QString markName(Mark mark) {
  switch (mark) {
    case Mark::kValidation:
      return QObject::tr("Validation");
    case Mark::kCheckpoint:
      return QObject::tr("Saved");
    case Mark::kChange:
      return QObject::tr("Changed");
    case Mark::kRestart:
      return QObject::tr("Resumed");
    case Mark::kSkipped:
      return QObject::tr("Skipped");
    case Mark::kSpike:
      return QObject::tr("Spike");
    case Mark::kBroken:
      return QObject::tr("Not finite");
  }
  return {};
}

// Each differs from the others in shape, not only in colour.
void drawMark(QPainter& painter, Mark mark, QPointF centre, const QColor& ofRun) {
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.translate(centre);
  switch (mark) {
    case Mark::kValidation:
      painter.setPen(QPen(ofRun, 1.8));
      painter.setBrush(color(Ink::kSurface));
      painter.drawEllipse(QPointF(), 3.2, 3.2);
      break;
    case Mark::kCheckpoint:
      fill(painter, Ink::kSuccess, {{-4.5, 4}, {4.5, 4}, {0, -4}});
      break;
    case Mark::kChange:
      fill(painter, Ink::kWarning, {{-4.5, 0}, {0, 4.5}, {4.5, 0}, {0, -4.5}});
      break;
    case Mark::kRestart:
      fill(painter, Ink::kMuted, {{-3, -4}, {-3, 4}, {4, 0}});
      break;
    case Mark::kSkipped:
      fill(painter, Ink::kMuted, {{-1, -4}, {-1, 4}, {1, 4}, {1, -4}});
      break;
    case Mark::kSpike:
      fill(painter, Ink::kDanger, {{-4.5, -4}, {4.5, -4}, {0, 4}});
      break;
    case Mark::kBroken:
      painter.setPen(QPen(color(Ink::kDanger), 1.5));
      painter.drawLines({QLineF(-3, -3, 3, 3), QLineF(-3, 3, 3, -3)});
      break;
  }
  painter.restore();
}

Curves Curves::of(const RunSnapshot& run, int colorSlot) {
  QList<double> saves;
  for (const Checkpoint& checkpoint : run.checkpoints) saves.append(static_cast<double>(checkpoint.position.step));
  return {run.path,
          colorSlot,
          run.history,
          {{Mark::kSkipped, run.history.skipped},
           {Mark::kCheckpoint, saves},
           {Mark::kRestart, stepsOf(run.events, {"resumed", "restarted"})},
           {Mark::kChange, stepsOf(run.events, {"changed"})},
           {Mark::kSpike, run.history.spikes}}};
}

}  // namespace trainyard
