#pragma once

#include <QHash>
#include <QObject>
#include <QTimer>

#include "ui/models/run_curves.h"
#include "ui/models/run_watcher.h"
#include "ui/models/table_model.h"

namespace trainyard {

/// The known runs, the selected run, and the runs overlaid on its charts. The selection is saved in the preferences.
class RunSelection : public QObject {
  Q_OBJECT
 public:
  RunSelection();

  void select(const QString& run);
  void setOverlaid(const QString& run, bool overlaid);
  void clearOverlays();
  void refresh() { watcher_.refresh(); }

  /// The snapshot's path is empty if no run is selected.
  [[nodiscard]] RunSnapshot selected() const { return snapshots_.value(selected_, {.path = selected_}); }
  /// The selected run, then the overlaid ones that have been read.
  [[nodiscard]] QList<RunSnapshot> shown() const;
  [[nodiscard]] QList<RunCurves> curves() const;
  [[nodiscard]] QList<Row> rows(const QString& filter) const;
  [[nodiscard]] bool hasOverlays() const { return !overlaid_.isEmpty(); }
  [[nodiscard]] bool hasRuns() const { return !known_.isEmpty(); }

 signals:
  void rowsChanged();
  void shownChanged();
  /// Emitted once, when the list of runs is first read.
  void firstListed(bool anyLive);
  /// An active run has finished, failed or been interrupted.
  void ended(const trainyard::RunSummary& run);

 private:
  void updateList(const QList<RunSummary>& runs);
  [[nodiscard]] QStringList wanted() const;
  void follow();

  RunWatcher watcher_;
  QTimer coalesceTimer_;  ///< Merges snapshots that arrive together into one signal.
  QList<RunSummary> known_;
  bool listed_ = false;
  QString selected_;
  QStringList overlaid_;
  QHash<QString, RunSnapshot> snapshots_;
  QVariantMap colorSlots_;
};

}  // namespace trainyard
