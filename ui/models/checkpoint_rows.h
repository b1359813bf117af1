#pragma once

#include <QHash>

#include "run/checkpoints/checkpoints.h"
#include "ui/models/table_model.h"

// Names, selects and tabulates a run's checkpoints.

namespace trainyard {

enum class Integrity : std::uint8_t { kUnknown, kSizesMatch, kVerified, kDamaged };

/// A checkpoint's state on disk, which its manifest cannot describe.
struct CheckpointHealth {
  Integrity integrity = Integrity::kUnknown;
  QString damage;
  std::optional<double> savedAt;  ///< Seconds since 1970.
};

using HealthByStep = QHash<qint64, CheckpointHealth>;

QString integrityText(Integrity integrity);
/// "End of epoch 2" or "Step 300".
QString checkpointName(const Checkpoint& checkpoint);
/// Returns the checkpoint that is best by eval.best, or null if none was validated.
const Checkpoint* bestCheckpoint(const QList<Checkpoint>& checkpoints);
/// The score by which that checkpoint is the best. Empty if it is the loss.
std::string bestMetric(const QList<Checkpoint>& checkpoints);
/// Returns the checkpoint that `export` uses by default: the best if the run stopped early, otherwise the latest.
const Checkpoint* defaultCheckpoint(const QList<Checkpoint>& checkpoints, const EarlyStoppingSettings& settings);
/// Returns null if there is no checkpoint at `step`.
const Checkpoint* checkpointAt(const QList<Checkpoint>& checkpoints, std::int64_t step);
/// Whether both lists have the same checkpoints with the same flags.
bool sameCheckpoints(const QList<Checkpoint>& a, const QList<Checkpoint>& b);
/// The value of the --from option.
inline QString fromStep(std::int64_t step) { return "step:" + QString::number(step); }

/// The validation loss, or for GRPO the validation reward, which a checkpoint records as a negative loss.
QString validationText(const Checkpoint& checkpoint, Task task);

QList<Column> checkpointColumns();
/// The rows of the checkpoint table: newest first, keyed by step.
QList<Row> checkpointRows(const QList<Checkpoint>& checkpoints, const HealthByStep& health = {},
                          Task task = Task::kSft);

}  // namespace trainyard
