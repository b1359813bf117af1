#pragma once

#include <QFrame>

#include "ui/models/run_snapshot.h"

class QLabel;
class QStackedWidget;
class QTabBar;
class QTableView;

namespace trainyard {

class TableModel;
class TextView;

/// A run's events, log and answers, in tabs that fold down to their bar.
class DetailsPane : public QFrame {
  Q_OBJECT
 public:
  enum class Tab : std::uint8_t { kEvents, kLog, kAnswers };

  DetailsPane();

  /// Brings the answers forward when a run that has some is seen to be finished.
  void showRun(const RunSnapshot& run);
  void bringForward(Tab tab);

 signals:
  void toggled(bool open);

 private:
  QWidget* makeEvents();
  QWidget* makeAnswers();
  void showAnswers();
  void setOpen(bool open);

  QTabBar* tabs_;
  QStackedWidget* pages_;
  QAction* fold_;
  TableModel* eventModel_;
  TableModel* answerModel_;
  TextView* log_;
  QTableView* answers_;
  QLabel* noAnswers_;
  QList<Event> events_;
  QString finishedRun_;
};

}  // namespace trainyard
