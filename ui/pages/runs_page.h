#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/failure_advice.h"
#include "ui/models/invocation.h"
#include "ui/models/run_selection.h"

class QStackedWidget;

namespace trainyard {

class Banner;
class CheckpointsPage;
class Dashboard;
class RunHeader;
class RunList;
class TryPage;

/// The known runs, and the selected one's header above one view of it.
class RunsPage : public QWidget {
  Q_OBJECT
 public:
  enum class View : std::uint8_t { kDashboard, kCheckpoints, kTry };

  RunsPage();

  [[nodiscard]] RunSelection& selection() { return selection_; }
  void setView(View view);
  /// Adds a folder to the known runs and selects it.
  void open(const QString& folder);
  /// Gives a clip or an image to the selected run.
  void tryFile(const QString& path);

 signals:
  void newRunRequested();
  void copyRequested(const QString& run);
  void viewRequested(trainyard::RunsPage::View view);

 private:
  QWidget* makeBody();
  void connectParts();
  void connectHeader();
  void addMenuCommands();
  void showRuns();
  void showTrouble(const RunSnapshot& run);
  void showRefusal(const QString& message, const QStringList& arguments);
  void askToResume(const ResumeWish& wish);
  void askToForget();

  RunSelection selection_;
  View view_ = View::kDashboard;
  QString shownRun_;
  Trouble trouble_;
  QStringList refusedCommand_;
  QAction* open_;
  QAction* showLog_;
  QAction* fix_;
  QAction* insist_;
  QAction* cancel_;
  QPointer<Invocation> slowCommand_;
  RunHeader* header_;
  RunList* runs_;
  Banner* runBanner_;
  Banner* commandBanner_;
  Dashboard* dashboard_;
  CheckpointsPage* checkpoints_;
  TryPage* try_;
  QStackedWidget* views_;
};

}  // namespace trainyard
