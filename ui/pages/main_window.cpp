#include "ui/pages/main_window.h"

#include <QActionGroup>
#include <QApplication>
#include <QCloseEvent>
#include <QFileInfo>
#include <QMenu>
#include <QMimeData>
#include <QStackedWidget>

#include "ui/pages/new_page.h"
#include "ui/pages/queue_page.h"
#include "ui/pages/runs_page.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/theme/desktop.h"
#include "ui/theme/icons.h"
#include "ui/widgets/command_bar.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr auto kGeometryKey = "window/geometry";

bool holdsOneFile(const QDropEvent& event) {
  const QList<QUrl> urls = event.mimeData()->urls();
  return urls.size() == 1 && urls.first().isLocalFile();
}

QIcon railIcon(const QString& name) { return icon(name, ColorRole::kRailText, ColorRole::kOnAccent); }

QToolButton* railButton(QAction* action) {
  QToolButton* result = button(action, "mode");
  result->setToolButtonStyle(Qt::ToolButtonTextUnderIcon);
  result->setIconSize({22, 22});
  result->setFixedWidth(80);
  result->setFocusPolicy(Qt::TabFocus);
  return result;
}

}  // namespace

MainWindow::MainWindow(const QString& path) : modes_(new QActionGroup(this)) {
  Theme::instance();  // Apply the theme first, so that pages are styled only once.
  setWindowTitle(tr("Trainyard"));
  setWindowIcon(icon("trainyard"));
  pages_ = new QStackedWidget;
  pages_->addWidget(new_ = new NewPage);
  pages_->addWidget(runs_ = new RunsPage);
  pages_->addWidget(queue_ = new QueuePage);
  setCentralWidget(frame("", row({makeRail(), column({pages_, new CommandBar}, {}, 0)}, {}, 0)));
  connectPages();
  setMode(Mode::kNew);
  setFocus();

  setAcceptDrops(true);
  qApp->installEventFilter(this);
  setMinimumWidth(1024);
  if (!restoreGeometry(preference(kGeometryKey).toByteArray())) resize(1280, 800);
  open(path);
}

QWidget* MainWindow::makeRail() {
  auto* layout = column({}, {6, kMargin, 6, 8}, 4);
  layout->addWidget(glyph(icon("trainyard"), 34), 0, Qt::AlignHCenter);
  layout->addSpacing(18);
  // The verdict follows the run in the rail, but has the last shortcut.
  for (const auto& [name, title, digit] :
       {std::tuple("new", tr("New"), 1), std::tuple("runs", tr("Runs"), 2), std::tuple("verdict", tr("Verdict"), 6),
        std::tuple("checkpoints", tr("Checkpoints"), 3), std::tuple("try", tr("Try"), 4),
        std::tuple("queue", tr("Queue"), 5)}) {
    const auto index = modes_->actions().size();
    QAction* action = command(this, QString(name) + "Mode", title, railIcon(name), QString("Ctrl+%1").arg(digit));
    action->setCheckable(true);
    connect(modes_->addAction(action), &QAction::triggered, this, [this, index] { setMode(static_cast<Mode>(index)); });
    layout->addWidget(railButton(action));
  }
  layout->addStretch(1);
  layout->addWidget(makeThemeSwitch());
  return frame("rail", layout);
}

QWidget* MainWindow::makeThemeSwitch() {
  auto* menu = new QMenu(this);
  auto* group = new QActionGroup(menu);
  for (const auto& [mode, title] :
       {std::pair(Theme::Mode::kSystem, tr("System")), std::pair(Theme::Mode::kLight, tr("Light")),
        std::pair(Theme::Mode::kDark, tr("Dark"))}) {
    QAction* action = group->addAction(menu->addAction(title));
    action->setCheckable(true);
    action->setChecked(Theme::instance().mode() == mode);
    connect(action, &QAction::triggered, this, [chosen = mode] { Theme::instance().setMode(chosen); });
  }
  QAction* action = command(this, "theme", tr("Theme"), railIcon("theme"));
  QToolButton* result = railButton(action);
  connect(action, &QAction::triggered, this, [menu, result] {
    menu->popup(result->mapToGlobal(QPoint(result->width() + kGap, result->height() - menu->sizeHint().height())));
  });
  return result;
}

void MainWindow::connectPages() {
  connect(new_, &NewPage::started, this, &MainWindow::showRun);
  connect(new_, &NewPage::queued, this, [this] { setMode(Mode::kQueue); });
  connect(queue_, &QueuePage::runChosen, this, &MainWindow::showRun);
  connect(queue_, &QueuePage::newRunRequested, this, [this] { setMode(Mode::kNew); });
  connect(runs_, &RunsPage::newRunRequested, this, [this] { setMode(Mode::kNew); });
  connect(runs_, &RunsPage::copyRequested, this, [this](const QString& run) {
    setMode(Mode::kNew);
    new_->openFromRun(run);
  });
  connect(runs_, &RunsPage::followUpRequested, this,
          [this](const QString& run, std::int64_t step, const QString& data) {
            setMode(Mode::kNew);
            new_->startFromCheckpoint(run, step, data);
          });
  connect(runs_, &RunsPage::viewRequested, this, [this](RunsPage::View view) {
    setMode(static_cast<Mode>(static_cast<int>(Mode::kRuns) + static_cast<int>(view)));
  });
  connect(&runs_->selection(), &RunSelection::ended, this, &MainWindow::notifyRunEnded);
  connect(command(this, "quit", tr("Quit"), {}, QKeySequence("Ctrl+Q")), &QAction::triggered, this, &QWidget::close);
}

void MainWindow::notifyRunEnded(const RunSummary& run) {
  const QString error = QString::fromStdString(run.status.error);
  notifyDesktop(joinWithDots({fileName(run.path), stateText(run.status.state)}),
                error.isEmpty() ? tr("After step %1 of %2.").arg(run.status.step).arg(run.status.steps) : error);
  QApplication::alert(this);
}

void MainWindow::open(const QString& path) {
  new_->loadShipped();
  if (path.isEmpty()) {
    connect(&runs_->selection(), &RunSelection::firstListed, this, [this](bool anyLive) {
      if (anyLive) setMode(Mode::kRuns);
    });
    return;
  }
  const auto classify = [this, path]() -> Continuation {
    // Opening a missing path as a recipe reports the error.
    const DroppedKind kind = QFileInfo::exists(path) ? classifyDropped(path) : DroppedKind::kRecipe;
    return [this, path, kind] { use(path, kind); };
  };
  inBackground(this, classify, [](const UiError&) {});
}

// Lets a file drag pass through to the window. A text field would otherwise paste the URL.
bool MainWindow::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::DragEnter || watched == this) return false;
  const auto* widget = qobject_cast<QWidget*>(watched);
  if (widget == nullptr || widget->window() != this || !holdsOneFile(*static_cast<QDropEvent*>(event))) return false;
  event->ignore();
  return true;
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (!holdsOneFile(*event)) return;
  // Always copy: after a move, a file manager would delete the original.
  event->setDropAction(Qt::CopyAction);
  event->accept();
}

void MainWindow::dropEvent(QDropEvent* event) {
  event->setDropAction(Qt::CopyAction);
  event->accept();
  const QString path = event->mimeData()->urls().value(0).toLocalFile();
  const auto classify = [this, path]() -> Continuation {
    return [this, path, kind = classifyDropped(path)] { use(path, kind); };
  };
  inBackground(this, classify, [this, path](const UiError&) { use(path, DroppedKind::kData); });
}

void MainWindow::use(const QString& path, DroppedKind kind) {
  if (kind == DroppedKind::kData && runs_->scoreFile(path)) return;
  setMode(kind == DroppedKind::kRun ? Mode::kRuns : Mode::kNew);
  switch (kind) {
    case DroppedKind::kRun:
      runs_->open(path);
      break;
    case DroppedKind::kRecipe:
      new_->open(path);
      break;
    case DroppedKind::kDeepSpeedConfig:
      new_->usePath("deepspeed", path);
      break;
    case DroppedKind::kModel:
      new_->usePath("model.source", path);
      break;
    case DroppedKind::kMedia:
      runs_->tryFile(path);
      break;
    case DroppedKind::kData:
      new_->useDataFile(path);
      break;
  }
}

void MainWindow::showRun(const QString& run) {
  setMode(Mode::kRuns);
  runs_->watch(run);
}

void MainWindow::setMode(Mode mode) {
  modes_->actions().at(static_cast<int>(mode))->setChecked(true);
  // Otherwise the focus would jump from the hidden page to an arbitrary button.
  setFocus();
  if (mode == Mode::kNew) {
    pages_->setCurrentWidget(new_);
  } else if (mode == Mode::kQueue) {
    pages_->setCurrentWidget(queue_);
  } else {
    runs_->setView(static_cast<RunsPage::View>(static_cast<int>(mode) - static_cast<int>(Mode::kRuns)));
    pages_->setCurrentWidget(runs_);
  }
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (new_->hasUnsavedEdits() && !mayClose_) {
    event->ignore();
    setMode(Mode::kNew);
    new_->afterSaveOrDiscard([this] {
      mayClose_ = true;
      close();
    });
    return;
  }
  setPreference(kGeometryKey, saveGeometry());
  emit new_->abandoned();
}

}  // namespace trainyard
