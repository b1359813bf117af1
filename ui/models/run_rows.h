#pragma once

#include "ui/models/run_snapshot.h"
#include "ui/models/table_model.h"

// What the tables show of a run.

namespace trainyard {

/// Name and state, keyed by path.
QList<Row> runRows(const QList<RunSummary>& runs);

QList<Column> eventColumns();
/// The newest first.
QList<Row> eventRows(const QList<Event>& events);

struct Answers {
  QList<Row> rows;  ///< A prompt, its first answer, and its latest if that is from a later step.
  std::int64_t firstStep = 0;
  std::int64_t latestStep = 0;
};
Answers answersIn(const QList<Event>& events);

}  // namespace trainyard
