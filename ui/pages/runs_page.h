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
class RunBanner;
class RunHeader;
class RunList;
class TryPage;
class VerdictPage;

/// The run list, and the selected run's header above its dashboard, verdict, checkpoints or Try page.
class RunsPage : public QWidget {
  Q_OBJECT
 public:
  enum class View : std::uint8_t { kDashboard, kVerdict, kCheckpoints, kTry };

  RunsPage();

  [[nodiscard]] RunSelection& selection() { return selection_; }
  void setView(View view);
  /// Selects a run. If it has finished with a verdict, or once it does, the verdict replaces the dashboard.
  void watch(const QString& run);
  /// Adds a folder to the known runs and watches it.
  void open(const QString& folder);
  /// Runs the selected run's checkpoint on an audio clip or an image.
  void tryFile(const QString& path);
  /// Scores the selected run on a data file if its verdict is in view. Returns false otherwise.
  bool scoreFile(const QString& path);

 signals:
  void newRunRequested();
  void copyRequested(const QString& run);
  /// See CheckpointsPage.
  void followUpRequested(const QString& run, std::int64_t step, const QString& data);
  void viewRequested(trainyard::RunsPage::View view);

 private:
  QWidget* makeBody();
  void connectParts();
  void connectHeader();
  void connectVerdict();
  void addMenuCommands();
  void showRuns();
  void leadWithVerdict();
  [[nodiscard]] bool isOnlyWatching() const;
  void showAdvice(const RunSnapshot& run);
  void showCommandError(const UiError& error, const QStringList& arguments, const QString& run);
  void tryCheckpoint(std::int64_t step);
  void askToResume(const ResumeOptions& options);
  void askToForget();

  RunSelection selection_;
  View view_ = View::kDashboard;
  QString shownRun_;
  QString awaited_;  ///< The run that was opened or seen training, until it has ended.
  FailureAdvice advice_;
  QHash<QString, QStringList> failedCommands_;  ///< By run.
  QAction* open_;
  QAction* showLog_;
  QAction* showGroups_;
  QAction* fix_;
  QAction* allowChangedInputs_;
  QAction* cancel_;
  QHash<QString, QPointer<CliProcess>> slowCommands_;  ///< By run.
  RunHeader* header_;
  RunList* runs_;
  Banner* runBanner_;
  RunBanner* commandBanner_;
  Dashboard* dashboard_;
  VerdictPage* verdict_;
  CheckpointsPage* checkpoints_;
  TryPage* try_;
  QStackedWidget* views_;
};

}  // namespace trainyard
