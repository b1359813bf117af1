#pragma once

#include <QTimer>
#include <QWidget>

#include "ui/models/queue_model.h"

class QLabel;
class QTableView;

namespace trainyard {

class Banner;

/// The runs that train and wait in the queue, in their order. It reads only while it is in view.
class QueuePage : public QWidget {
  Q_OBJECT
 public:
  QueuePage();

  /// Reads now instead of at the next tick.
  void refresh();

 signals:
  void runChosen(const QString& run);
  void newRunRequested();

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  QWidget* makePanel();
  void connectParts();
  /// -1 if there is none.
  [[nodiscard]] int selectedRow() const;
  void showQueue();
  void moveRun(int from, int to);
  void askToRemove();
  void send(const QStringList& arguments);
  void sendNext();
  void updateCommands();

  QList<QueuedRun> queue_;
  QList<QStringList> pending_;  ///< Commands, which must land in order. The first is under way.
  int edits_ = 0;               ///< A reading that began before the last one is out of date.
  bool reading_ = false;
  QString problem_;
  QTimer tick_;
  QAction* up_;
  QAction* down_;
  QAction* remove_;
  QAction* open_;
  QAction* newRun_;
  QLabel* summary_;
  Banner* banner_;
  QueueModel* model_;
  QTableView* table_;
  QLabel* hint_;
  QWidget* empty_;
};

}  // namespace trainyard
