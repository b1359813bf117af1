#include "ui/models/checkpoint_rows.h"

#include <cmath>

#include "ui/models/background.h"
#include "ui/models/wording.h"

namespace trainyard {
namespace {

const Checkpoint* bestOf(const QList<Checkpoint>& checkpoints) {
  const Checkpoint* best = nullptr;
  for (const Checkpoint& checkpoint : checkpoints) {
    if (!checkpoint.validation_loss || !std::isfinite(*checkpoint.validation_loss)) continue;
    if (best == nullptr || *checkpoint.validation_loss < *best->validation_loss) best = &checkpoint;
  }
  return best;
}

}  // namespace

QList<Column> checkpointColumns() {
  return {{QObject::tr("Checkpoint")},          {},
          {QObject::tr("Epoch"), true},         {QObject::tr("Step"), true},
          {QObject::tr("Training loss"), true}, {QObject::tr("Validation loss"), true},
          {QObject::tr("Size"), true}};
}

QList<Row> checkpointRows(const QList<Checkpoint>& checkpoints) {
  const Checkpoint* best = bestOf(checkpoints);
  QList<Row> rows;
  for (const Checkpoint& checkpoint : checkpoints) {
    const QString step = QString::number(checkpoint.position.step);
    const QString epoch = QString::number(checkpoint.position.epoch);
    const QString name =
        checkpoint.ends_epoch ? QObject::tr("End of epoch %1").arg(epoch) : QObject::tr("Step %1").arg(step);
    const bool isBest = &checkpoint == best;
    const QString marks = dotted({isBest ? QObject::tr("Best") : "", checkpoint.pinned ? QObject::tr("Pinned") : "",
                                  &checkpoint == &checkpoints.last() ? QObject::tr("Latest") : ""});
    rows.prepend({step,
                  {name, marks, epoch, step, lossText(checkpoint.train_loss), lossText(checkpoint.validation_loss),
                   bytesText(checkpoint.bytes())},
                  isBest ? Ink::kSuccess : Ink::kMuted,
                  fromPath(checkpoint.path)});
  }
  return rows;
}

}  // namespace trainyard
