#include "ui/models/run_curves.h"

#include <algorithm>

#include "ui/models/run_snapshot.h"
#include "ui/models/task_metrics.h"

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

}  // namespace

RunCurves RunCurves::of(const RunSnapshot& run, int colorSlot, Task selected) {
  const bool hasOtherLoss = !haveSameLoss(run.recipe.task, selected);
  History history = run.history;
  if (hasOtherLoss || !hasMeaningfulLoss(run.recipe.task)) {
    history.train.dropMetric(metric_names::kLoss);
    history.validation.dropMetric(metric_names::kLoss);
    history.spikes.clear();
  }
  QList<double> saves;
  for (const Checkpoint& checkpoint : run.checkpoints) saves.append(static_cast<double>(checkpoint.position.step));
  return {run.path,
          colorSlot,
          history,
          {{Mark::kSkipped, history.skipped},
           {Mark::kCheckpoint, saves},
           {Mark::kRestart, stepsOf(run.events, {"resumed", "restarted"})},
           {Mark::kChange, stepsOf(run.events, {"changed"})},
           {Mark::kSpike, history.spikes}},
          trainyard::leadingMetrics(run.recipe),
          hasOtherLoss};
}

}  // namespace trainyard
