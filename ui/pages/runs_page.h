#pragma once

#include <QWidget>

#include "ui/models/run_watcher.h"

class QStackedWidget;

namespace trainyard {

class Banner;
class CheckpointsPage;
class Dashboard;
class RunHeader;
class Sidebar;
class TryPage;

/// The known runs, and the selected one's header above either its dashboard or its checkpoints.
class RunsPage : public QWidget {
  Q_OBJECT
 public:
  enum class View : std::uint8_t { kDashboard, kCheckpoints, kTry };

  RunsPage();

  void setView(View view);
  void select(const QString& run);
  /// Adds a folder to the known runs and selects it.
  void open(const QString& folder);

 signals:
  void newRunRequested();
  void dashboardRequested();
  void tryRequested();
  /// Once, when the known runs have first been read.
  void firstListed(bool anyLive);

 private:
  QWidget* makeBody();
  void connectParts();
  void showList(const QList<RunSummary>& runs);
  void showRun(const RunSnapshot& run);
  void showTrouble();
  void askToResume(std::int64_t step);

  RunWatcher watcher_;
  RunSnapshot run_;
  View view_ = View::kDashboard;
  bool listed_ = false;
  QString trouble_;
  QAction* open_;
  QAction* showLog_;
  RunHeader* header_;
  Sidebar* runs_;
  Banner* runBanner_;
  Banner* commandBanner_;
  Dashboard* dashboard_;
  CheckpointsPage* checkpoints_;
  TryPage* try_;
  QStackedWidget* views_;
};

}  // namespace trainyard
