#pragma once

#include "queue/scheduling.h"
#include "run/records.h"
#include "ui/models/table_model.h"

namespace trainyard {

struct QueuedRun {
  QString path;
  Share share;
  std::optional<RunStatus> status;  ///< Empty while its folder is missing.
  QStringList rivals;               ///< The names of the runs that hold what it needs, or come before it for that.

  [[nodiscard]] bool isLive() const { return status && is_live(status->state); }
};

/// Fills in the rivals of the runs that wait. `others` are the live runs that are not in the queue.
void findRivals(QList<QueuedRun>& queue, const QList<QueuedRun>& others, std::int64_t hostBytes);

/// The queue in its order. It reads the disk and waits for a lock, so it does not belong on the GUI thread.
QList<QueuedRun> readQueue();

/// The queue's rows, keyed by path. A row that is dragged asks for its new place and stays where it is.
class QueueModel : public TableModel {
  Q_OBJECT
 public:
  explicit QueueModel(QObject* parent = nullptr);

  void showQueue(const QList<QueuedRun>& queue);

  [[nodiscard]] Qt::ItemFlags flags(const QModelIndex& index) const override;
  [[nodiscard]] Qt::DropActions supportedDropActions() const override { return Qt::MoveAction; }
  [[nodiscard]] QStringList mimeTypes() const override;
  [[nodiscard]] QMimeData* mimeData(const QModelIndexList& indexes) const override;
  bool dropMimeData(const QMimeData* data, Qt::DropAction action, int row, int column,
                    const QModelIndex& parent) override;

 signals:
  /// Rows count from 0, and `to` is the one that the run will have.
  void moveRequested(int from, int to);
};

}  // namespace trainyard
