#pragma once

#include <QHash>

#include "run/checkpoints/checkpoints.h"
#include "ui/models/table_model.h"

namespace trainyard {

enum class Integrity : std::uint8_t { kUnknown, kSizesMatch, kVerified, kDamaged };

/// What a manifest cannot say of its checkpoint.
struct CheckpointFacts {
  Integrity integrity = Integrity::kUnknown;
  QString damage;
  std::optional<double> savedAt;  ///< Seconds since 1970.
};

/// By step.
using FactsByStep = QHash<qint64, CheckpointFacts>;

QString integrityText(Integrity integrity);
/// "End of epoch 2" or "Step 300".
QString checkpointName(const Checkpoint& checkpoint);
/// The one with the lowest validation loss; null if none has one.
const Checkpoint* bestOf(const QList<Checkpoint>& checkpoints);
/// The one that `export` takes by default: the best if the run stopped early, and otherwise the latest.
const Checkpoint* resultOf(const QList<Checkpoint>& checkpoints, const EarlyStoppingSettings& settings);
/// Null if there is none at that step.
const Checkpoint* checkpointAt(const QList<Checkpoint>& checkpoints, std::int64_t step);
/// Whether they are the same saves with the same marks.
bool sameCheckpoints(const QList<Checkpoint>& a, const QList<Checkpoint>& b);
/// What follows --from.
inline QString fromStep(std::int64_t step) { return "step:" + QString::number(step); }

QList<Column> checkpointColumns();
/// The newest first, keyed by step.
QList<Row> checkpointRows(const QList<Checkpoint>& checkpoints, const FactsByStep& facts = {});

}  // namespace trainyard
