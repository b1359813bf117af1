#include "ui/pages/runs_page.h"

#include <QAction>
#include <QFileDialog>
#include <QStackedWidget>

#include "run/known_runs.h"
#include "ui/models/background.h"
#include "ui/models/run_rows.h"
#include "ui/pages/checkpoints_page.h"
#include "ui/pages/dashboard.h"
#include "ui/pages/run_dialogs.h"
#include "ui/pages/try_page.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/run_header.h"
#include "ui/widgets/sidebar.h"

namespace trainyard {
namespace {

constexpr int kEmptyView = 3;

}  // namespace

RunsPage::RunsPage()
    : open_(command(this, "openRun", tr("Open…"), icon("open"), QKeySequence::Open)),
      showLog_(command(this, "showLog", tr("Show the log"))),
      header_(new RunHeader),
      runs_(new Sidebar("runs", tr("Runs"), open_)),
      runBanner_(new Banner("runBanner")),
      commandBanner_(new Banner("commandBanner")),
      dashboard_(new Dashboard),
      checkpoints_(new CheckpointsPage),
      try_(new TryPage),
      views_(new QStackedWidget) {
  auto* layout = column({header_, row({runs_, makeBody()}, {}, 0)}, {}, 0);
  layout->setStretch(1, 1);
  setLayout(layout);
  connectParts();
  showRun({});
}

QWidget* RunsPage::makeBody() {
  QAction* newRun = command(this, "newRun", tr("New run"), icon("new", Ink::kOnAccent));
  connect(newRun, &QAction::triggered, this, &RunsPage::newRunRequested);
  views_->addWidget(dashboard_);
  views_->addWidget(checkpoints_);
  views_->addWidget(try_);
  views_->addWidget(emptyView("runs", tr("No runs yet"),
                              tr("Runs appear here, whether you start them in the window or in a terminal."), newRun));
  auto* layout = column({runBanner_, commandBanner_, views_}, kPageMargins, kGap);
  layout->setStretchFactor(views_, 1);
  return frame("", layout);
}

void RunsPage::connectParts() {
  connect(&watcher_, &RunWatcher::listed, this, &RunsPage::showList);
  connect(&watcher_, &RunWatcher::updated, this, &RunsPage::showRun);
  connect(runs_, &Sidebar::chosen, this, &RunsPage::select);
  connect(open_, &QAction::triggered, this, [this] {
    const QString folder = QFileDialog::getExistingDirectory(this, tr("Open a run folder"));
    if (!folder.isEmpty()) open(folder);
  });
  connect(showLog_, &QAction::triggered, this, [this] {
    emit dashboardRequested();
    dashboard_->showLog();
  });
  connect(header_->resumeAction(), &QAction::triggered, this,
          [this] { askToResume(run_.checkpoints.constLast().position.step); });
  connect(checkpoints_, &CheckpointsPage::resumeRequested, this, &RunsPage::askToResume);
  connect(checkpoints_, &CheckpointsPage::changed, this, [this] { watcher_.follow(run_.path); });
  connect(checkpoints_, &CheckpointsPage::tryRequested, this, [this](std::int64_t step) {
    try_->choose(step);
    emit tryRequested();
  });
  connect(header_, &RunHeader::sent, this, [this] {
    commandBanner_->hide();
    showRun(run_);
  });
  connect(header_, &RunHeader::settled, this, [this] {
    watcher_.refresh();
    showRun(run_);
  });
  connect(header_, &RunHeader::refused, this, [this](const QString& message) { commandBanner_->showFailure(message); });
  connect(header_, &RunHeader::resumed, this, [this](const QString& run) {
    select(run);
    emit dashboardRequested();
  });
}

void RunsPage::setView(View view) {
  view_ = view;
  views_->setCurrentIndex(run_.path.isEmpty() ? kEmptyView : static_cast<int>(view));
}

void RunsPage::select(const QString& run) {
  runs_->setCurrent(run);
  if (run == run_.path) return;
  commandBanner_->hide();
  showRun({.path = run});
  watcher_.follow(run);
}

void RunsPage::open(const QString& folder) {
  const auto remember = [this, folder]() -> Continuation {
    require_run(toPath(folder));
    const auto run = run_path(toPath(folder));
    remember_run(run);
    return [this, run] { select(fromPath(run)); };
  };
  inBackground(this, remember, [this](const QString& message) { commandBanner_->showFailure(message); });
}

void RunsPage::showList(const QList<RunSummary>& runs) {
  runs_->setRows(runRows(runs));
  const auto live = std::ranges::find_if(runs, [](const RunSummary& run) { return is_live(run.status.state); });
  if (run_.path.isEmpty() && !runs.isEmpty()) select(live == runs.end() ? runs.first().path : live->path);
  if (!std::exchange(listed_, true)) emit firstListed(live != runs.end());
}

void RunsPage::showRun(const RunSnapshot& run) {
  run_ = run;
  header_->showRun(run_);
  dashboard_->showRun(run_);
  checkpoints_->showRun(run_, header_->resumeObstacle());
  try_->showRun(run_);
  setView(view_);
  showTrouble();
}

void RunsPage::showTrouble() {
  QString trouble = run_.problem;
  QAction* offer = nullptr;
  if (run_.status && run_.status->state == RunState::kFailed) {
    trouble = tr("The run failed. %1").arg(QString::fromStdString(run_.status->error));
    offer = showLog_;
  } else if (run_.status && run_.status->state == RunState::kInterrupted) {
    trouble = tr("The run was interrupted: its processes ended without a word, as in a restart of the machine.");
    offer = run_.checkpoints.isEmpty() ? showLog_ : header_->resumeAction();
  } else if (run_.status && run_.status->state == RunState::kPaused && !run_.status->error.empty()) {
    trouble = QString::fromStdString(run_.status->error);
  }
  // A banner that was dismissed stays away until there is something else to say.
  if (std::exchange(trouble_, trouble) == trouble) return;
  if (trouble.isEmpty()) {
    runBanner_->hide();
  } else {
    runBanner_->showFailure(trouble, offer);
  }
}

void RunsPage::askToResume(std::int64_t step) {
  auto* dialog = new ResumeDialog(run_, step, this);
  connect(dialog, &QDialog::accepted, this, [this, dialog] { header_->send(dialog->arguments()); });
  dialog->open();
}

}  // namespace trainyard
