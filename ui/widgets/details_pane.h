#pragma once

#include <QFrame>

#include "ui/models/run_snapshot.h"

class QLabel;
class QStackedWidget;
class QTabBar;
class QTableView;

namespace trainyard {

class GroupsView;
class SamplesView;
class TableModel;
class TextView;

/// A run's events, log, samples, answers and settings, in collapsible tabs.
class DetailsPane : public QFrame {
  Q_OBJECT
 public:
  enum class Tab : std::uint8_t { kEvents, kLog, kSamples, kAnswers, kSettings };

  DetailsPane();

  /// The first is the selected run. Switches to its answers, if it has any, when it finishes.
  void showRuns(const QList<RunSnapshot>& runs);
  void showSamples(std::int64_t step);
  [[nodiscard]] bool isOpen() const;
  void selectTab(Tab tab);

 signals:
  void toggled(bool open);

 private:
  QWidget* makeEvents();
  QWidget* makeAnswers();
  QWidget* makeSettings();
  void fillTab();
  void showAnswers();
  void showSettings();
  void setOpen(bool open);

  QTabBar* tabs_;
  QStackedWidget* pages_;
  QAction* fold_;
  TableModel* eventModel_;
  TableModel* answerModel_;
  TableModel* settingModel_;
  TextView* log_;
  SamplesView* samples_;
  GroupsView* groups_;  ///< It takes the place of the samples for GRPO, whose prompts have no loss.
  QTableView* answers_;
  QLabel* noAnswers_;
  QList<RunSnapshot> runs_;
  QList<Event> listedEvents_;
  QString liveRun_;
};

}  // namespace trainyard
