#pragma once

#include <QObject>
#include <QThread>

#include "ui/models/run_snapshot.h"

namespace trainyard {

/// Polls the list of runs, and the full contents of the followed runs, on its own thread. Signals are emitted on the
/// GUI thread, and only when something has changed.
class RunWatcher : public QObject {
  Q_OBJECT
 public:
  explicit RunWatcher(QObject* parent = nullptr);
  ~RunWatcher() override;

  /// Sets the runs to take snapshots of. The first has priority, and is listed even if it is not a known run.
  void follow(const QStringList& paths);
  /// Reads the list and the first run now, instead of at a later tick.
  void refresh();

 signals:
  void listed(const QList<trainyard::RunSummary>& runs);
  void updated(const trainyard::RunSnapshot& run);

 private:
  class Reader;

  QThread thread_;
  Reader* reader_;
  QStringList followed_;
};

}  // namespace trainyard
