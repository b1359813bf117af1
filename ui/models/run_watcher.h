#pragma once

#include <QObject>
#include <QThread>

#include "ui/models/run_snapshot.h"

namespace trainyard {

/// Reads the known runs, and some of them closely, on a thread of its own. Its signals come on the GUI thread, and only
/// when something has changed.
class RunWatcher : public QObject {
  Q_OBJECT
 public:
  explicit RunWatcher(QObject* parent = nullptr);
  ~RunWatcher() override;

  /// From now on snapshots are of these runs. The first is read first, and is listed even if it is not known.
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
