#pragma once

#include <QHash>
#include <QObject>
#include <QTimer>

#include "ui/charts/curves.h"
#include "ui/models/run_watcher.h"
#include "ui/models/table_model.h"

namespace trainyard {

/// The known runs, the one that is selected, and those that are laid over it. The choice is remembered.
class RunSelection : public QObject {
  Q_OBJECT
 public:
  RunSelection();

  void select(const QString& run);
  void setOverlaid(const QString& run, bool overlaid);
  void clearOverlays();
  void refresh() { watcher_.refresh(); }

  /// Its path is empty while there is none.
  [[nodiscard]] RunSnapshot selected() const { return snapshots_.value(selected_, {.path = selected_}); }
  /// The selected run, then the overlaid ones that have been read.
  [[nodiscard]] QList<RunSnapshot> shown() const;
  [[nodiscard]] QList<Curves> curves() const;
  [[nodiscard]] QList<Row> rows(const QString& filter) const;
  [[nodiscard]] bool hasOverlays() const { return !overlaid_.isEmpty(); }
  [[nodiscard]] bool hasRuns() const { return !known_.isEmpty(); }

 signals:
  void rowsChanged();
  void shownChanged();
  /// Once, when the known runs have first been read.
  void firstListed(bool anyLive);
  /// A run that was seen going has finished, failed or been interrupted.
  void ended(const trainyard::RunSummary& run);

 private:
  void takeList(const QList<RunSummary>& runs);
  [[nodiscard]] QStringList wanted() const;
  void follow();

  RunWatcher watcher_;
  QTimer news_;  ///< Makes one signal of the snapshots that come together.
  QList<RunSummary> known_;
  bool listed_ = false;
  QString selected_;
  QStringList overlaid_;
  QHash<QString, RunSnapshot> snapshots_;
  QVariantMap colorSlots_;
};

}  // namespace trainyard
