#include "ui/models/checkpoint_rows.h"

#include <QDateTime>
#include <algorithm>
#include <cmath>

#include "ui/models/task_metrics.h"
#include "ui/support/background.h"
#include "ui/support/format.h"

namespace trainyard {
namespace {

QString ageText(std::optional<double> savedAt) {
  if (!savedAt) return {};
  const qint64 minutes = (QDateTime::currentSecsSinceEpoch() - static_cast<qint64>(*savedAt)) / 60;
  if (minutes < 1) return QObject::tr("now");
  if (minutes < 60) return QObject::tr("%1 min").arg(minutes);
  return minutes < 48 * 60 ? QObject::tr("%1 h").arg(minutes / 60) : QObject::tr("%1 d").arg(minutes / (24 * 60));
}

QString scoreText(const Checkpoint& checkpoint, const std::string& metric) {
  const std::optional<NamedValue>& score = checkpoint.validation_score;
  if (!score || score->name != metric || !std::isfinite(score->value)) return lossText({});
  return QString::fromStdString(format_metric(metric_info(metric), score->value));
}

}  // namespace

QString integrityText(Integrity integrity) {
  switch (integrity) {
    case Integrity::kSizesMatch:
      return QObject::tr("Sizes match");
    case Integrity::kVerified:
      return QObject::tr("Verified");
    case Integrity::kDamaged:
      return QObject::tr("Damaged");
    case Integrity::kUnknown:
      break;
  }
  return {};
}

QString checkpointName(const Checkpoint& checkpoint) {
  return checkpoint.ends_epoch ? QObject::tr("End of epoch %1").arg(checkpoint.position.epoch)
                               : QObject::tr("Step %1").arg(checkpoint.position.step);
}

const Checkpoint* bestCheckpoint(const QList<Checkpoint>& checkpoints) {
  return best_checkpoint({checkpoints.constData(), static_cast<std::size_t>(checkpoints.size())});
}

std::string bestMetric(const QList<Checkpoint>& checkpoints) {
  const Checkpoint* best = bestCheckpoint(checkpoints);
  return best != nullptr && best->validation_score ? best->validation_score->name : std::string();
}

const Checkpoint* defaultCheckpoint(const QList<Checkpoint>& checkpoints, const EarlyStoppingSettings& settings) {
  if (checkpoints.isEmpty()) return nullptr;
  const Checkpoint* best =
      checkpoints.last().early_stopping.should_stop(settings) ? bestCheckpoint(checkpoints) : nullptr;
  return best != nullptr ? best : &checkpoints.last();
}

const Checkpoint* checkpointAt(const QList<Checkpoint>& checkpoints, std::int64_t step) {
  const auto found = std::ranges::find(checkpoints, step, [](const Checkpoint& one) { return one.position.step; });
  return found == checkpoints.end() ? nullptr : &*found;
}

bool sameCheckpoints(const QList<Checkpoint>& a, const QList<Checkpoint>& b) {
  return std::ranges::equal(a, b, [](const Checkpoint& one, const Checkpoint& other) {
    return one.path.native() == other.path.native() && one.pinned == other.pinned &&
           one.starts_branch == other.starts_branch && one.manual == other.manual &&
           std::ranges::equal(one.files, other.files, {}, &CheckpointFile::checksum, &CheckpointFile::checksum);
  });
}

QString validationText(const Checkpoint& checkpoint, Task task) {
  const std::optional<double> loss = checkpoint.validation_loss;
  return loss && !hasMeaningfulLoss(task) ? lossText(0 - *loss) : lossText(loss);
}

QList<Column> checkpointColumns() {
  return {{QObject::tr("Checkpoint")},  {},
          {QObject::tr("Epoch"), true}, {QObject::tr("Step"), true},
          {QObject::tr("Loss"), true},  {QObject::tr("Val loss"), true},
          {QObject::tr("Score"), true}, {QObject::tr("Size"), true},
          {QObject::tr("Age"), true},   {QObject::tr("Integrity")}};
}

QList<Row> checkpointRows(const QList<Checkpoint>& checkpoints, const HealthByStep& health, Task task) {
  const Checkpoint* best = bestCheckpoint(checkpoints);
  const std::string metric = bestMetric(checkpoints);
  QList<Row> rows;
  for (const Checkpoint& checkpoint : checkpoints) {
    const QString step = QString::number(checkpoint.position.step);
    const CheckpointHealth known = health.value(checkpoint.position.step);
    const bool isBest = &checkpoint == best;
    const QString flags = joinWithDots(
        {isBest ? QObject::tr("Best") : "", checkpoint.pinned ? QObject::tr("Pinned") : "",
         checkpoint.starts_branch ? QObject::tr("Branched") : "", checkpoint.manual ? QObject::tr("Manual") : "",
         checkpoint.divergence_detector.has_diverged() ? QObject::tr("Diverged") : "",
         &checkpoint == &checkpoints.last() ? QObject::tr("Latest") : ""});
    rows.prepend({step,
                  {checkpointName(checkpoint), flags, QString::number(checkpoint.position.epoch), step,
                   lossText(checkpoint.train_loss), validationText(checkpoint, task), scoreText(checkpoint, metric),
                   bytesText(checkpoint.bytes()), ageText(known.savedAt), integrityText(known.integrity)},
                  isBest ? Tone::kSuccess : Tone::kMuted,
                  known.damage.isEmpty() ? fromPath(checkpoint.path) : known.damage});
  }
  return rows;
}

}  // namespace trainyard
