#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/checkpoint_inspector.h"
#include "ui/models/run_snapshot.h"

class QLabel;
class QTableView;

namespace trainyard {

class Banner;
class TensorPanel;

/// A run's checkpoints above the selected one's tensors. It reads nothing while it is hidden.
class CheckpointsPage : public QWidget {
  Q_OBJECT
 public:
  CheckpointsPage();

  /// `resumeObstacle` is why the run cannot be resumed now, or empty.
  void showRun(const RunSnapshot& run, const QString& resumeObstacle);

 signals:
  void resumeRequested(std::int64_t step);
  void tryRequested(std::int64_t step);
  /// A checkpoint was pinned, unpinned or deleted, so the run should be read again.
  void changed();

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  QWidget* makePanel();
  void makeTable();
  void connectParts();
  /// Null if there is none.
  [[nodiscard]] const Checkpoint* selected() const;
  [[nodiscard]] QString deleteObstacle(const Checkpoint& checkpoint, bool damaged) const;
  void togglePin();
  void askToDelete();
  void change(const QStringList& arguments, const QString& failure);
  void askToExport();
  void runExport(const QStringList& arguments, const QString& destination);
  void showFindings();
  void showSelection();
  void updateCommands();

  RunSnapshot run_;
  QString resumeObstacle_;
  CheckpointInspector inspector_;
  QTimer ages_;
  QPointer<Invocation> exporting_;
  bool changing_ = false;
  bool deleting_ = false;
  bool isPicked_ = false;
  int resultRow_ = 0;
  QAction* resume_;
  QAction* try_;
  QAction* pin_;
  QAction* delete_;
  QAction* export_;
  QAction* cancelExport_;
  QAction* again_;
  Banner* exportBanner_;
  Banner* banner_;
  TableModel* model_;
  QTableView* table_;
  QLabel* summary_;
  QLabel* unreadable_;
  QWidget* empty_;
  TensorPanel* tensors_;
};

}  // namespace trainyard
