#pragma once

#include <QPointer>
#include <QWidget>

#include "ui/models/failure_advice.h"
#include "ui/models/run_selection.h"
#include "ui/process/cli_process.h"

class QStackedWidget;

namespace trainyard {

class Banner;
class CheckpointsPage;
class Dashboard;
class RunHeader;
class RunList;
class TryPage;

/// The run list, and the selected run's header above its dashboard, checkpoints or Try page.
class RunsPage : public QWidget {
  Q_OBJECT
 public:
  enum class View : std::uint8_t { kDashboard, kCheckpoints, kTry };

  RunsPage();

  [[nodiscard]] RunSelection& selection() { return selection_; }
  void setView(View view);
  /// Adds a folder to the known runs and selects it.
  void open(const QString& folder);
  /// Runs the selected run's checkpoint on an audio clip or an image.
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
  void showAdvice(const RunSnapshot& run);
  void showCommandError(const UiError& error, const QStringList& arguments);
  void askToResume(const ResumeOptions& options);
  void askToForget();

  RunSelection selection_;
  View view_ = View::kDashboard;
  QString shownRun_;
  FailureAdvice advice_;
  QStringList failedCommand_;
  QAction* open_;
  QAction* showLog_;
  QAction* fix_;
  QAction* allowChangedInputs_;
  QAction* cancel_;
  QPointer<CliProcess> slowCommand_;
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
