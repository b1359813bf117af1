#include "ui/models/failure_advice.h"

#include <QObject>
#include <algorithm>
#include <ranges>

namespace trainyard {
namespace {

/// Returns the last checkpoint before a recent loss spike, or the latest if there was no spike.
std::optional<std::int64_t> lastGoodCheckpoint(const RunSnapshot& run) {
  constexpr double kRecentSteps = 100;
  const QList<double>& spikes = run.history.spikes;
  const auto spike = std::ranges::lower_bound(spikes, run.history.train.end(Axis::kStep) - kRecentSteps);
  std::optional<std::int64_t> step;
  for (const Checkpoint& checkpoint : run.checkpoints) {
    if (step && checkpoint.divergence_detector.has_diverged()) continue;
    if (spike == spikes.end() || !step || static_cast<double>(checkpoint.position.step) < *spike) {
      step = checkpoint.position.step;
    }
  }
  return step;
}

QString lowerLrOverride(const Recipe& recipe) {
  const auto lowered = [](double lr) { return QString::number(lr / 3, 'g', 2); };
  if (recipe.schedule.type != ScheduleType::kPiecewise) return "optimizer.lr=" + lowered(recipe.optimizer.lr);
  QStringList lrs;
  for (const double lr : recipe.schedule.values) lrs.append(lowered(lr));
  return "schedule.values=[" + lrs.join(',') + "]";
}

FailureAdvice divergenceAdvice(const RunSnapshot& run, const QString& cause) {
  return {cause,
          QObject::tr("Roll back with a lower learning rate…"),
          {lastGoodCheckpoint(run), {lowerLrOverride(run.recipe)}}};
}

FailureAdvice failureAdvice(const RunSnapshot& run) {
  const ErrorKind kind = run.status->error_kind;
  const QString cause = QObject::tr("The run failed. %1").arg(QString::fromStdString(run.status->error));
  if (failedOnTies(run)) return {cause, QObject::tr("Edit as a new run…"), {}, true};
  if (kind == ErrorKind::kDiverged) return divergenceAdvice(run, cause);
  if (kind == ErrorKind::kFp16Overflow) {
    return {cause, QObject::tr("Resume in fp32…"), {{}, {"train.precision=fp32"}}};
  }
  if (kind == ErrorKind::kOutOfMemory && run.recipe.train.recompute != true && run.traits().has_tokens) {
    return {cause, QObject::tr("Resume with gradient checkpointing…"), {{}, {"train.recompute=true"}}};
  }
  return {cause, QObject::tr("Resume…")};
}

}  // namespace

bool failedOnTies(const RunSnapshot& run) {
  if (!run.isIn(RunState::kFailed)) return false;
  const auto newestFirst = std::views::reverse(run.events);
  const auto failure = std::ranges::find(newestFirst, "failed", &Event::type);
  const QList<float>& tied = run.history.train.of(metric_names::kTiedGroups).values();
  return failure != newestFirst.end() && failure->details.value("key", Json()) == "objective.rewards" &&
         !tied.isEmpty() && std::ranges::none_of(tied, [](float share) { return share < 1; });
}

FailureAdvice FailureAdvice::of(const RunSnapshot& run) {
  FailureAdvice advice;
  if (run.isIn(RunState::kFailed)) {
    advice = failureAdvice(run);
  } else if (run.isIn(RunState::kInterrupted)) {
    advice = {
        QObject::tr("The run was interrupted: its processes exited without reporting why, for example in a reboot."),
        QObject::tr("Resume…")};
  } else if (run.isIn(RunState::kPaused) && !run.status->error.empty()) {
    advice.cause = QString::fromStdString(run.status->error);
  } else if (run.status && !run.status->divergence.empty()) {
    advice = divergenceAdvice(run, QString::fromStdString(run.status->divergence));
  }
  advice.cause = (advice.cause + "\n" + run.problem).trimmed();
  return advice;
}

}  // namespace trainyard
