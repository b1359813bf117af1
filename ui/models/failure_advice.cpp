#include "ui/models/failure_advice.h"

#include <QObject>

#include "base/failure_words.h"

namespace trainyard {
namespace {

/// The last checkpoint before the loss rose, if it was seen to, or else the latest.
std::optional<std::int64_t> lastSoundCheckpoint(const RunSnapshot& run) {
  constexpr double kRecentSteps = 100;
  const QList<double>& spikes = run.history.spikes;
  const auto rise = std::ranges::lower_bound(spikes, run.history.train.end(Axis::kStep) - kRecentSteps);
  std::optional<std::int64_t> step;
  for (const Checkpoint& checkpoint : run.checkpoints) {
    if (step && checkpoint.loss_watch.has_diverged()) continue;
    if (rise == spikes.end() || !step || static_cast<double>(checkpoint.position.step) < *rise) {
      step = checkpoint.position.step;
    }
  }
  return step;
}

QString lowerRate(const Recipe& recipe) {
  const auto lowered = [](double rate) { return QString::number(rate / 3, 'g', 2); };
  if (recipe.schedule.type != ScheduleType::kPiecewise) return "optimizer.lr=" + lowered(recipe.optimizer.lr);
  QStringList rates;
  for (const double rate : recipe.schedule.values) rates.append(lowered(rate));
  return "schedule.values=[" + rates.join(',') + "]";
}

Trouble ofDivergence(const RunSnapshot& run, const QString& cause) {
  return {cause, QObject::tr("Go back at a lower rate…"), {lastSoundCheckpoint(run), {lowerRate(run.recipe)}}};
}

Trouble ofFailure(const RunSnapshot& run) {
  const QString error = QString::fromStdString(run.status->error);
  const QString cause = QObject::tr("The run failed. %1").arg(error);
  if (error.contains(failure_words::kNotFinite) || error.contains(failure_words::kDiverged)) {
    return ofDivergence(run, cause);
  }
  if (error.contains(failure_words::kOverflow)) {
    return {cause, QObject::tr("Resume in fp32…"), {{}, {"train.precision=fp32"}}};
  }
  if (error.contains(failure_words::kOutOfMemory) && run.recipe.train.recompute != true && !run.countsImages()) {
    return {cause, QObject::tr("Resume with less memory…"), {{}, {"train.recompute=true"}}};
  }
  return {cause, QObject::tr("Resume…")};
}

}  // namespace

Trouble Trouble::of(const RunSnapshot& run) {
  Trouble trouble;
  if (run.isIn(RunState::kFailed)) {
    trouble = ofFailure(run);
  } else if (run.isIn(RunState::kInterrupted)) {
    trouble = {
        QObject::tr("The run was interrupted: its processes ended without a word, as in a restart of the machine."),
        QObject::tr("Resume…")};
  } else if (run.isIn(RunState::kPaused) && !run.status->error.empty()) {
    trouble.cause = QString::fromStdString(run.status->error);
  } else if (run.status && !run.status->divergence.empty()) {
    trouble = ofDivergence(run, QString::fromStdString(run.status->divergence));
  }
  trouble.cause = (trouble.cause + "\n" + run.problem).trimmed();
  return trouble;
}

}  // namespace trainyard
