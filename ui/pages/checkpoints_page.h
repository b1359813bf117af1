#pragma once

#include <QWidget>

#include "ui/models/checkpoint_changes.h"
#include "ui/models/checkpoint_inspector.h"

class QLabel;
class QTableView;
class QToolButton;

namespace trainyard {

class ExportBanner;
class RunBanner;
class TensorPanel;

/// A run's checkpoints, above the tensors of the selected one. Reads nothing while hidden.
class CheckpointsPage : public QWidget {
  Q_OBJECT
 public:
  CheckpointsPage();

  /// `resumeDisabledReason` is why the run cannot be resumed now, or empty.
  void showRun(const RunSnapshot& run, const QString& resumeDisabledReason);
  /// Opens the export dialog, even while the page is hidden. Only emits exportStarted() if the run is being exported.
  void askToExport(std::int64_t step);

 signals:
  void resumeRequested(std::int64_t step);
  void tryRequested(std::int64_t step);
  /// Asks for a new recipe that starts from this checkpoint: for the file `data`, or else with the run's settings.
  void followUpRequested(const QString& run, std::int64_t step, const QString& data);
  /// A checkpoint was pinned, unpinned or deleted, so the run should be read again.
  void changed();
  void exportStarted();

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;
  void resizeEvent(QResizeEvent*) override { fitColumns(); }

 private:
  QWidget* makePanel();
  void makeTable();
  void connectParts();
  void fitColumns();
  [[nodiscard]] CheckpointList selection() const;
  /// Returns null unless exactly one checkpoint is selected.
  [[nodiscard]] const Checkpoint* selected() const;
  /// The selected checkpoints that nothing protects.
  [[nodiscard]] CheckpointList deletable() const;
  [[nodiscard]] bool isDamaged(const Checkpoint& checkpoint) const;
  void togglePin();
  void askToDelete();
  void askToFollowUp();
  /// Runs the commands one after another.
  void change(const QList<QStringList>& commands, const QString& failure);
  void showCheckpoints();
  void showSelection();
  void updateCommands();

  RunSnapshot run_;
  QString resumeDisabledReason_;
  CheckpointInspector inspector_;
  QTimer ages_;
  bool changing_ = false;
  bool deleting_ = false;
  bool isPicked_ = false;
  int defaultRow_ = 0;
  QAction* resume_;
  QAction* followUp_;
  QAction* try_;
  QAction* pin_;
  QAction* delete_;
  QAction* export_;
  QAction* again_;
  ExportBanner* exportBanner_;
  RunBanner* banner_;
  TableModel* model_;
  QTableView* table_;
  QLabel* title_;
  QLabel* summary_;
  QLabel* unreadable_;
  QWidget* empty_;
  QToolButton* followUpButton_;
  QToolButton* deleteButton_;
  TensorPanel* tensors_;
};

}  // namespace trainyard
