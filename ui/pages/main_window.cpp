#include "ui/pages/main_window.h"

#include <QActionGroup>
#include <QCloseEvent>
#include <QMenu>
#include <QSettings>
#include <QStackedWidget>

#include "ui/models/background.h"
#include "ui/pages/new_page.h"
#include "ui/pages/queue_page.h"
#include "ui/pages/runs_page.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr auto kGeometryKey = "window/geometry";

QIcon railIcon(const QString& name) { return icon(name, Ink::kRailText, Ink::kOnAccent); }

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
  Theme::instance();  // Before any page, which would be styled twice otherwise.
  setWindowTitle(tr("Trainyard"));
  setWindowIcon(icon("trainyard"));
  pages_ = new QStackedWidget;
  pages_->addWidget(new_ = new NewPage);
  pages_->addWidget(runs_ = new RunsPage);
  pages_->addWidget(queue_ = new QueuePage);
  setCentralWidget(frame("", row({makeRail(), pages_}, {}, 0)));
  connectPages();
  setMode(Mode::kNew);
  setFocus();

  setMinimumWidth(1080);
  if (!restoreGeometry(QSettings().value(kGeometryKey).toByteArray())) resize(1280, 800);
  open(path);
}

QWidget* MainWindow::makeRail() {
  auto* layout = column({}, {6, kMargin, 6, 8}, 4);
  layout->addWidget(glyph(icon("trainyard"), 34), 0, Qt::AlignHCenter);
  layout->addSpacing(18);
  for (const auto& [name, title] :
       {std::pair("new", tr("New")), std::pair("runs", tr("Runs")), std::pair("checkpoints", tr("Checkpoints")),
        std::pair("try", tr("Try")), std::pair("queue", tr("Queue"))}) {
    const auto index = modes_->actions().size();
    QAction* action = command(this, QString(name) + "Mode", title, railIcon(name), QString("Ctrl+%1").arg(index + 1));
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
       {std::pair(Theme::Mode::kSystem, tr("As the system")), std::pair(Theme::Mode::kLight, tr("Light")),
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
  connect(new_, &NewPage::started, this, [this](const QString& run) {
    runs_->select(run);
    setMode(Mode::kRuns);
  });
  connect(runs_, &RunsPage::newRunRequested, this, [this] { setMode(Mode::kNew); });
  connect(runs_, &RunsPage::dashboardRequested, this, [this] { setMode(Mode::kRuns); });
  connect(runs_, &RunsPage::tryRequested, this, [this] { setMode(Mode::kTry); });
  connect(queue_, &QueuePage::newRunRequested, this, [this] { setMode(Mode::kNew); });
  connect(queue_, &QueuePage::runChosen, this, [this](const QString& run) {
    runs_->select(run);
    setMode(Mode::kRuns);
  });
  connect(command(this, "quit", tr("Quit"), {}, QKeySequence("Ctrl+Q")), &QAction::triggered, this, &QWidget::close);
}

void MainWindow::open(const QString& path) {
  if (path.isEmpty()) {
    new_->loadShipped();
    connect(runs_, &RunsPage::firstListed, this, [this](bool anyLive) {
      if (anyLive) setMode(Mode::kRuns);
    });
    return;
  }
  const auto classify = [this, path]() -> Continuation {
    std::error_code unreadable;  // Opening it as a recipe will say why.
    return [this, path, isRun = std::filesystem::is_directory(toPath(path), unreadable)] {
      if (isRun) {
        runs_->open(path);
        setMode(Mode::kRuns);
      } else {
        new_->open(path);
      }
      new_->loadShipped();
    };
  };
  inBackground(this, classify, [](const QString&) {});
}

void MainWindow::setMode(Mode mode) {
  modes_->actions().at(static_cast<int>(mode))->setChecked(true);
  // Focus in a page that is about to be hidden would land on whichever button comes next.
  setFocus();
  runs_->setView(mode == Mode::kCheckpoints ? RunsPage::View::kCheckpoints : RunsPage::View::kDashboard);
  if (mode == Mode::kTry) runs_->setView(RunsPage::View::kTry);
  pages_->setCurrentIndex(mode == Mode::kNew ? 0 : (mode == Mode::kQueue ? 2 : 1));
}

void MainWindow::closeEvent(QCloseEvent* event) {
  if (new_->hasUnsavedEdits() && !editsSettled_) {
    event->ignore();
    setMode(Mode::kNew);
    new_->afterSettlingEdits([this] {
      editsSettled_ = true;
      close();
    });
    return;
  }
  QSettings().setValue(kGeometryKey, saveGeometry());
  emit new_->abandoned();
}

}  // namespace trainyard
