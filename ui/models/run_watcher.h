#pragma once

#include <QObject>
#include <QThread>

#include "ui/models/run_snapshot.h"

namespace trainyard {

/// Reads the known runs, and one of them closely, on a thread of its own. Its signals come on the GUI thread, and only
/// when something has changed.
class RunWatcher : public QObject {
  Q_OBJECT
 public:
  explicit RunWatcher(QObject* parent = nullptr);
  ~RunWatcher() override;

  /// From now on snapshots are of this run, and it is listed even if it is not known.
  void follow(const QString& path);
  /// Reads now instead of at the next tick.
  void refresh();

 signals:
  void listed(const QList<trainyard::RunSummary>& runs);
  void updated(const trainyard::RunSnapshot& run);

 private:
  class Reader;

  QThread thread_;
  Reader* reader_;
  QString followed_;
};

}  // namespace trainyard
