#include "ui/pages/runs_page.h"

#include <QAction>
#include <QApplication>
#include <QClipboard>
#include <QDesktopServices>
#include <QFileDialog>
#include <QLineEdit>
#include <QStackedWidget>

#include "run/known_runs.h"
#include "ui/charts/chart_grid.h"
#include "ui/pages/checkpoints_page.h"
#include "ui/pages/dashboard.h"
#include "ui/pages/resume_dialog.h"
#include "ui/pages/try_page.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/verdict/verdict_page.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/run_banner.h"
#include "ui/widgets/run_header.h"
#include "ui/widgets/run_list.h"

namespace trainyard {
namespace {

constexpr auto kAllowChangedInputs = "--allow-changed-inputs";

}  // namespace

RunsPage::RunsPage()
    : open_(command(this, "openRun", tr("Open a run folder…"), icon("open"), QKeySequence::Open)),
      showLog_(command(this, "showLog", tr("Show the log"))),
      showGroups_(command(this, "showGroups", tr("Show the groups"))),
      fix_(command(this, "fix", {})),
      allowChangedInputs_(command(this, "allowChangedInputs", tr("Continue anyway"))),
      cancel_(command(this, "cancelCommand", tr("Cancel"))),
      header_(new RunHeader),
      runs_(new RunList(&selection_, open_)),
      runBanner_(new Banner("runBanner")),
      commandBanner_(new RunBanner("commandBanner")),
      dashboard_(new Dashboard),
      verdict_(new VerdictPage),
      checkpoints_(new CheckpointsPage),
      try_(new TryPage),
      views_(new QStackedWidget) {
  auto* layout = column({header_, row({runs_, makeBody()}, {}, 0)}, {}, 0);
  layout->setStretch(1, 1);
  setLayout(layout);
  connectParts();
  connectHeader();
  connectVerdict();
  addMenuCommands();
  showRuns();
}

QWidget* RunsPage::makeBody() {
  QAction* newRun = command(this, "newRun", tr("New run"), icon("new", ColorRole::kOnAccent));
  connect(newRun, &QAction::triggered, this, &RunsPage::newRunRequested);
  views_->addWidget(dashboard_);
  views_->addWidget(verdict_);
  views_->addWidget(checkpoints_);
  views_->addWidget(try_);
  views_->addWidget(emptyView("runs", tr("No runs yet"),
                              tr("Runs appear here, whether you start them in the window or in a terminal."), newRun));
  auto* layout = column({runBanner_, commandBanner_, views_}, kPageMargins, 10);
  layout->setStretchFactor(views_, 1);
  return frame("", layout);
}

void RunsPage::connectParts() {
  connect(&selection_, &RunSelection::shownChanged, this, &RunsPage::showRuns);
  connect(runs_, &RunList::hovered, dashboard_->charts(), &ChartGrid::highlightRun);
  connect(runs_, &RunList::menuRequested, header_, &RunHeader::showMenu);
  connect(open_, &QAction::triggered, this, [this] {
    const QString folder = QFileDialog::getExistingDirectory(this, tr("Open a run folder"));
    if (!folder.isEmpty()) open(folder);
  });
  connect(showLog_, &QAction::triggered, this, [this] {
    emit viewRequested(View::kDashboard);
    dashboard_->showLog();
  });
  connect(showGroups_, &QAction::triggered, this, [this] {
    emit viewRequested(View::kDashboard);
    dashboard_->showGroups();
  });
  connect(fix_, &QAction::triggered, this,
          [this] { advice_.allGroupsTie ? emit copyRequested(shownRun_) : askToResume(advice_.options); });
  connect(allowChangedInputs_, &QAction::triggered, this,
          [this] { header_->send(failedCommands_.value(shownRun_) + QStringList(kAllowChangedInputs)); });
  const auto resumeFrom = [this](std::int64_t step) { askToResume({.step = step}); };
  connect(checkpoints_, &CheckpointsPage::resumeRequested, this, resumeFrom);
  connect(checkpoints_, &CheckpointsPage::followUpRequested, this, &RunsPage::followUpRequested);
  connect(checkpoints_, &CheckpointsPage::changed, &selection_, &RunSelection::refresh);
  connect(checkpoints_, &CheckpointsPage::tryRequested, this, &RunsPage::tryCheckpoint);
  connect(dashboard_->charts(), &ChartGrid::branchRequested, this, resumeFrom);
  connect(dashboard_->charts(), &ChartGrid::failed, this,
          [this](const QString& message) { commandBanner_->setFailure(shownRun_, message); });
}

void RunsPage::connectHeader() {
  connect(header_, &RunHeader::resumeRequested, this, [this] { askToResume({}); });
  connect(header_, &RunHeader::changeRequested, this, [this] {
    auto* dialog = new ChangeDialog(selection_.selected(), this);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { header_->send(dialog->arguments()); });
    dialog->open();
  });
  connect(header_, &RunHeader::sent, this, [this] {
    commandBanner_->clear(shownRun_);
    showRuns();
  });
  connect(header_, &RunHeader::progressed, this,
          [this](CliProcess* command, const QString& line, int percent, const QString& run) {
            slowCommands_.insert(run, command);
            commandBanner_->set(run,
                                [this, line, percent](Banner& banner) { banner.showProgress(line, percent, cancel_); });
          });
  connect(cancel_, &QAction::triggered, this, [this] {
    if (CliProcess* command = slowCommands_.value(shownRun_)) command->cancel();
  });
  connect(header_, &RunHeader::commandFinished, this, [this](const QString& run) {
    if (slowCommands_.remove(run)) commandBanner_->clear(run);
    selection_.refresh();
    showRuns();
  });
  connect(header_, &RunHeader::commandFailed, this, &RunsPage::showCommandError);
  connect(header_, &RunHeader::resumed, this, [this](const QString& run) {
    selection_.select(run);
    emit viewRequested(View::kDashboard);
  });
}

void RunsPage::connectVerdict() {
  connect(verdict_, &VerdictPage::listed, this, [this] {
    try_->setEvaluations(*verdict_->evaluations());
    leadWithVerdict();
  });
  connect(verdict_, &VerdictPage::tryRequested, this, &RunsPage::tryCheckpoint);
  connect(verdict_, &VerdictPage::tryRowRequested, this, [this](std::int64_t step, const RowResult& result) {
    tryCheckpoint(step);
    try_->takeRow(result);
  });
  connect(verdict_, &VerdictPage::exportRequested, this,
          [this](std::int64_t step) { checkpoints_->askToExport(step); });
  // An export shows its progress there.
  connect(checkpoints_, &CheckpointsPage::exportStarted, this, [this] { emit viewRequested(View::kCheckpoints); });
  connect(verdict_, &VerdictPage::runStarted, this, [this](const QString& run) {
    emit viewRequested(View::kDashboard);
    watch(run);
  });
}

void RunsPage::addMenuCommands() {
  const auto add = [this](const char* name, const QString& title, const std::function<void(const QString&)>& act) {
    QAction* action = command(this, name, title);
    connect(action, &QAction::triggered, this, [this, act] { act(selection_.selected().path); });
    header_->addToMenu({action});
  };
  add("copyRun", tr("New run with these settings"), [this](const QString& run) { emit copyRequested(run); });
  add("showFolder", tr("Open the run folder"),
      [](const QString& run) { QDesktopServices::openUrl(QUrl::fromLocalFile(run)); });
  add("copyPath", tr("Copy the path"), [](const QString& run) { QGuiApplication::clipboard()->setText(run); });
  add("forget", tr("Remove from the list…"), [this](const QString&) { askToForget(); });
}

void RunsPage::setView(View view) {
  view_ = view;
  views_->setCurrentIndex(shownRun_.isEmpty() ? views_->count() - 1 : static_cast<int>(view));
}

void RunsPage::watch(const QString& run) {
  selection_.select(run);
  awaited_ = run;
  leadWithVerdict();
}

void RunsPage::open(const QString& folder) {
  const auto remember = [this, folder]() -> Continuation {
    require_run(toPath(folder));
    const auto run = run_path(toPath(folder));
    remember_run(run);
    return [this, run] { watch(fromPath(run)); };
  };
  inBackground(this, remember, [this](const UiError& error) { commandBanner_->setFailure(shownRun_, error.text()); });
}

void RunsPage::tryFile(const QString& path) {
  emit viewRequested(View::kTry);
  try_->tryFile(path);
}

bool RunsPage::scoreFile(const QString& path) {
  if (!verdict_->isVisible()) return false;
  verdict_->scoreFile(path);
  return true;
}

void RunsPage::tryCheckpoint(std::int64_t step) {
  try_->choose(step);
  emit viewRequested(View::kTry);
}

void RunsPage::showRuns() {
  const QList<RunSnapshot> runs = selection_.shown();
  const RunSnapshot& run = runs.first();
  shownRun_ = run.path;
  if (awaited_ != run.path) awaited_.clear();
  if (run.status && isActive(run.status->state)) awaited_ = run.path;
  commandBanner_->showRun(run.path);
  header_->showRun(run);
  dashboard_->showRuns(runs, selection_.curves());
  verdict_->showRun(run);
  checkpoints_->showRun(run, header_->resumeDisabledReason());
  try_->showRun(run);
  setView(view_);
  showAdvice(run);
}

void RunsPage::leadWithVerdict() {
  const RunSnapshot run = selection_.selected();
  const std::vector<StoredEvaluation>* evaluations = verdict_->evaluations();
  if (awaited_ != run.path || !run.status || isActive(run.status->state) || evaluations == nullptr) return;
  awaited_.clear();
  if (!run.isIn(RunState::kFinished) || evaluations->empty() || !isOnlyWatching()) return;
  verdict_->showVerdictTab();
  emit viewRequested(View::kVerdict);
}

bool RunsPage::isOnlyWatching() const {
  const bool isInteracting =
      QApplication::activeModalWidget() != nullptr || QApplication::activePopupWidget() != nullptr ||
      QApplication::mouseButtons() != Qt::NoButton || qobject_cast<QLineEdit*>(QApplication::focusWidget()) != nullptr;
  return dashboard_->isVisible() && !selection_.hasOverlays() && !isInteracting;
}

void RunsPage::showAdvice(const RunSnapshot& run) {
  const FailureAdvice advice = FailureAdvice::of(run);
  setCommandText(fix_, advice.fixLabel);
  setDisabledReason(fix_, header_->resumeDisabledReason());
  // A dismissed banner stays hidden until the advice changes.
  if (std::exchange(advice_, advice) == advice) return;
  if (advice.cause.isEmpty()) {
    runBanner_->hide();
  } else if (advice.fixLabel.isEmpty()) {
    runBanner_->showFailure(advice.cause);
  } else {
    runBanner_->showFailure(advice.cause, fix_, advice.allGroupsTie ? showGroups_ : showLog_);
  }
}

void RunsPage::showCommandError(const UiError& error, const QStringList& arguments, const QString& run) {
  failedCommands_.insert(run, arguments);
  commandBanner_->setFailure(run, error.text(),
                             error.kind == ErrorKind::kChangedInputs ? allowChangedInputs_ : nullptr);
}

void RunsPage::askToResume(const ResumeOptions& options) {
  if (const QString disabledReason = header_->resumeDisabledReason(); !disabledReason.isEmpty()) {
    commandBanner_->setFailure(shownRun_, disabledReason);
    return;
  }
  const auto findFolder = [this, options, run = selection_.selected()]() -> Continuation {
    return [this, options, run, free = fromPath(free_run_path(toPath(run.path)))] {
      auto* dialog = new ResumeDialog(run, options, free, this);
      connect(dialog, &QDialog::accepted, this, [this, dialog] { header_->send(dialog->arguments()); });
      dialog->open();
    };
  };
  inBackground(this, findFolder, [this](const UiError& error) { commandBanner_->setFailure(shownRun_, error.text()); });
}

void RunsPage::askToForget() {
  const auto forget = [this, run = shownRun_]() -> Continuation {
    forget_run(toPath(run));
    return [this] {
      selection_.select({});
      selection_.refresh();
    };
  };
  confirm(this, tr("Remove %1 from the list?").arg(fileName(shownRun_)),
          tr("The run folder is not deleted, and a live run keeps training. Open the folder to list the run again."),
          tr("Remove"), [this, forget] {
            inBackground(this, forget,
                         [this](const UiError& error) { commandBanner_->setFailure(shownRun_, error.text()); });
          });
}

}  // namespace trainyard
