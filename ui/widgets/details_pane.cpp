#include "ui/widgets/details_pane.h"

#include <QAction>
#include <QHeaderView>
#include <QPainter>
#include <QStackedWidget>
#include <QStyledItemDelegate>
#include <QTabBar>
#include <QTableView>

#include "ui/models/run_rows.h"
#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/support/window_text.h"
#include "ui/theme/icons.h"
#include "ui/widgets/groups_view.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/samples_view.h"
#include "ui/widgets/text_view.h"

namespace trainyard {
namespace {

constexpr auto kOpenKey = "window/detailsOpen";
constexpr auto kTabKey = "window/detailsTab";
constexpr int kEventTypeColumn = 2;
constexpr int kLineHeight = 24;
constexpr QMargins kCellMargins(13, 9, 13, 9);

/// Draws a cell's full text, wrapped and top-aligned.
class WrappedTextDelegate : public QStyledItemDelegate {
 public:
  explicit WrappedTextDelegate(QTableView* view) : QStyledItemDelegate(view), view_(view) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const QRect cell = QRect(0, 0, view_->columnWidth(index.column()), 0).marginsRemoved(kCellMargins);
    return option.fontMetrics.boundingRect(0, 0, cell.width(), 0, kFlags, index.data().toString())
        .size()
        .grownBy(kCellMargins);
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    painter->setFont(option.font);
    painter->setPen(color(index.column() == 1 ? ColorRole::kMuted : ColorRole::kText));
    painter->drawText(option.rect.marginsRemoved(kCellMargins), kFlags, index.data().toString());
    painter->fillRect(option.rect.adjusted(0, option.rect.height() - 1, 0, 0), color(ColorRole::kBorder));
  }

 private:
  static constexpr int kFlags = Qt::TextWordWrap;
  QTableView* view_;
};

}  // namespace

DetailsPane::DetailsPane()
    : tabs_(new QTabBar),
      pages_(new QStackedWidget),
      fold_(command(this, "details", tr("Show or hide details"), icon("up"), QKeySequence("Ctrl+J"))),
      eventModel_(new TableModel(eventColumns(), this, kEventTypeColumn)),
      answerModel_(new TableModel({Column{tr("Prompt")}, Column{}, Column{}}, this)),
      settingModel_(new TableModel({}, this, 0)),
      log_(new TextView("log", TextView::Kind::kLog)),
      samples_(new SamplesView),
      groups_(new GroupsView),
      answers_(table(answerModel_, "answers")),
      noAnswers_(paragraph(
          windowText(
              tr("No answers yet. Set generate.prompts to see the model's answers before, during and after training.")),
          "muted")) {
  setRole(this, "panel");
  tabs_->setObjectName("detailTabs");
  tabs_->setAccessibleName(tr("Details"));
  log_->setAccessibleName(tr("Log"));
  answers_->setAccessibleName(tr("Answers"));
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  for (const QString& name : {tr("Events"), tr("Log"), tr("Samples"), tr("Answers"), tr("Settings")})
    tabs_->addTab(name);
  log_->setPlaceholderText(tr("The log is empty."));
  pages_->addWidget(makeEvents());
  pages_->addWidget(frame("", column({log_}, {9, 4, 0, 0})));
  pages_->addWidget(frame("", column({samples_, groups_})));
  groups_->hide();
  pages_->addWidget(makeAnswers());
  pages_->addWidget(makeSettings());
  pages_->setMinimumHeight(80);
  setLayout(column({row({tabs_, kStretch, iconButton(fold_)}, {kGap, 0, 6, 0}), pages_}, {1, 0, 1, 4}, 0));

  connect(tabs_, &QTabBar::currentChanged, this, [this](int tab) {
    pages_->setCurrentIndex(tab);
    setPreference(kTabKey, tab);
    fillTab();
  });
  connect(tabs_, &QTabBar::tabBarClicked, this, [this] { setOpen(true); });
  connect(fold_, &QAction::triggered, this, [this] { setOpen(pages_->isHidden()); });
  tabs_->setCurrentIndex(preference(kTabKey).toInt());
  setOpen(preference(kOpenKey).toBool());
}

QWidget* DetailsPane::makeEvents() {
  QTableView* events = table(eventModel_, "events");
  events->setAccessibleName(tr("Events"));
  events->verticalHeader()->setDefaultSectionSize(kLineHeight);
  events->horizontalHeader()->setStretchLastSection(true);
  events->setColumnWidth(0, 140);
  events->setColumnWidth(1, 76);
  events->setColumnWidth(kEventTypeColumn, 124);
  return events;
}

QWidget* DetailsPane::makeAnswers() {
  answers_->setItemDelegate(new WrappedTextDelegate(answers_));
  answers_->setSelectionMode(QAbstractItemView::NoSelection);
  answers_->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
  answers_->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Fixed);
  answers_->setColumnWidth(0, 190);
  connect(answers_->horizontalHeader(), &QHeaderView::sectionResized, answers_, &QTableView::resizeRowsToContents,
          Qt::QueuedConnection);
  noAnswers_->setAlignment(Qt::AlignCenter);
  return frame("", column({answers_, noAnswers_}));
}

QWidget* DetailsPane::makeSettings() {
  QTableView* view = table(settingModel_, "settings");
  view->setAccessibleName(tr("Settings"));
  view->setTextElideMode(Qt::ElideLeft);
  view->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  view->verticalHeader()->setDefaultSectionSize(kLineHeight);
  view->horizontalHeader()->setDefaultSectionSize(220);
  view->horizontalHeader()->setStretchLastSection(true);
  return view;
}

void DetailsPane::showRuns(const QList<RunSnapshot>& runs) {
  runs_ = runs;
  const RunSnapshot& run = runs.first();
  const bool hasGroups = run.recipe.task == Task::kGrpo;
  hasGroups ? groups_->showRun(run) : samples_->showRun(run);
  samples_->setHidden(hasGroups);
  groups_->setHidden(!hasGroups);
  tabs_->setTabText(static_cast<int>(Tab::kSamples), hasGroups ? tr("Groups") : tr("Samples"));
  tabs_->setTabText(static_cast<int>(Tab::kSettings), runs.size() > 1 ? tr("Settings that differ") : tr("Settings"));
  const bool finishes = run.isIn(RunState::kFinished) && liveRun_ == run.path;
  liveRun_ = run.isLive() ? run.path : QString();
  if (finishes && !run.recipe.generate.prompts.empty()) selectTab(Tab::kAnswers);
  fillTab();
}

void DetailsPane::showSamples(std::int64_t step) {
  groups_->isHidden() ? samples_->showStep(step) : groups_->showStep(step);
  selectTab(Tab::kSamples);
}

bool DetailsPane::isOpen() const { return !pages_->isHidden(); }

// Fills only the visible tab, because a long run has thousands of events.
void DetailsPane::fillTab() {
  if (!isOpen() || runs_.isEmpty()) return;
  const RunSnapshot& run = runs_.constFirst();
  const auto tab = static_cast<Tab>(tabs_->currentIndex());
  if (tab == Tab::kLog) log_->showText(run.log);
  if (tab == Tab::kAnswers) showAnswers();
  if (tab == Tab::kSettings) showSettings();
  if (tab == Tab::kEvents && !std::exchange(listedEvents_, run.events).isSharedWith(run.events)) {
    eventModel_->setRows(eventRows(run.events));
  }
}

void DetailsPane::showSettings() {
  QList<Column> columns = {{tr("Setting")}};
  QList<Recipe> recipes;
  for (const RunSnapshot& run : std::as_const(runs_)) {
    if (run.recipe.output.empty()) continue;
    columns.append({fileName(run.path)});
    recipes.append(run.recipe);
  }
  settingModel_->setColumns(columns);
  const QList<Row> rows = settingRows(recipes);
  settingModel_->setRows(rows.isEmpty() && recipes.size() > 1 ? QList<Row>{{"none", {tr("No setting differs.")}}}
                                                              : rows);
}

void DetailsPane::showAnswers() {
  const Answers answers = answersIn(runs_.constFirst().events);
  const auto when = [](std::int64_t step) { return step == 0 ? tr("Before training") : tr("After step %1").arg(step); };
  answerModel_->setRows(answers.rows);
  answerModel_->setTitle(1, when(answers.firstStep));
  answerModel_->setTitle(2, answers.latestStep == answers.firstStep ? tr("After training") : when(answers.latestStep));
  answers_->resizeRowsToContents();
  answers_->setVisible(!answers.rows.isEmpty());
  noAnswers_->setVisible(answers.rows.isEmpty());
}

void DetailsPane::selectTab(Tab tab) {
  tabs_->setCurrentIndex(static_cast<int>(tab));
  setOpen(true);
}

void DetailsPane::setOpen(bool open) {
  const bool changes = open == pages_->isHidden();
  pages_->setVisible(open);
  fold_->setIcon(icon(open ? "down" : "up"));
  setStyleProperty(tabs_, "folded", !open);
  setMaximumHeight(open ? QWIDGETSIZE_MAX : 42);
  setPreference(kOpenKey, open);
  fillTab();
  if (changes) emit toggled(open);
}

}  // namespace trainyard
