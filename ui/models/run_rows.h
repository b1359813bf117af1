#pragma once

#include "ui/models/run_snapshot.h"
#include "ui/models/table_model.h"

// What the tables show of a run.

namespace trainyard {

/// Name and state, keyed by path, with branches under their parents. Only runs whose path or state has `filter` in it.
QList<Row> runRows(const QList<RunSummary>& runs, const QString& filter = {});

/// A setting's key, then its value in each recipe. Of several recipes, only the settings that differ.
QList<Row> settingRows(const QList<Recipe>& recipes);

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
