#pragma once

#include "run/checkpoints.h"
#include "ui/models/table_model.h"

namespace trainyard {

QList<Column> checkpointColumns();
/// The newest first, keyed by step.
QList<Row> checkpointRows(const QList<Checkpoint>& checkpoints);

}  // namespace trainyard
