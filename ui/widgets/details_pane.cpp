#include "ui/widgets/details_pane.h"

#include <QAction>
#include <QHeaderView>
#include <QPainter>
#include <QStackedWidget>
#include <QStyledItemDelegate>
#include <QTabBar>
#include <QTableView>

#include "ui/models/run_rows.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/text_view.h"

namespace trainyard {
namespace {

constexpr int kEventTypeColumn = 2;
constexpr QMargins kCellMargins(13, 9, 13, 9);

/// Draws a cell's whole text, wrapped and from its top.
class ProseDelegate : public QStyledItemDelegate {
 public:
  explicit ProseDelegate(QTableView* view) : QStyledItemDelegate(view), view_(view) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const QRect cell = QRect(0, 0, view_->columnWidth(index.column()), 0).marginsRemoved(kCellMargins);
    return option.fontMetrics.boundingRect(0, 0, cell.width(), 0, kFlags, index.data().toString())
        .size()
        .grownBy(kCellMargins);
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    painter->setFont(option.font);
    painter->setPen(color(index.column() == 1 ? Ink::kMuted : Ink::kText));
    painter->drawText(option.rect.marginsRemoved(kCellMargins), kFlags, index.data().toString());
    painter->fillRect(option.rect.adjusted(0, option.rect.height() - 1, 0, 0), color(Ink::kBorder));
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
      log_(new TextView("log", TextView::Kind::kLog)),
      answers_(table(answerModel_, "answers")),
      noAnswers_(paragraph(
          tr("No answers yet. A recipe with prompts has the model answer them before, during and after training."),
          "muted")) {
  setRole(this, "card");
  tabs_->setObjectName("detailTabs");
  tabs_->setDrawBase(false);
  tabs_->setExpanding(false);
  for (const QString& name : {tr("Events"), tr("Log"), tr("Answers")}) tabs_->addTab(name);
  log_->setPlaceholderText(tr("The run has written nothing to its log."));
  pages_->addWidget(makeEvents());
  pages_->addWidget(frame("", column({log_}, {9, 4, 0, 0})));
  pages_->addWidget(makeAnswers());
  pages_->setMinimumHeight(110);
  setLayout(column({row({tabs_, kStretch, iconButton(fold_)}, {kGap, 0, 6, 0}), pages_}, {1, 0, 1, 4}, 0));

  connect(tabs_, &QTabBar::currentChanged, pages_, &QStackedWidget::setCurrentIndex);
  connect(tabs_, &QTabBar::tabBarClicked, this, [this] { setOpen(true); });
  connect(fold_, &QAction::triggered, this, [this] { setOpen(pages_->isHidden()); });
  setOpen(false);
}

QWidget* DetailsPane::makeEvents() {
  QTableView* events = table(eventModel_, "events");
  events->verticalHeader()->setDefaultSectionSize(28);
  events->horizontalHeader()->setStretchLastSection(true);
  events->setColumnWidth(0, 150);
  events->setColumnWidth(1, 84);
  events->setColumnWidth(kEventTypeColumn, 110);
  return events;
}

QWidget* DetailsPane::makeAnswers() {
  answers_->setItemDelegate(new ProseDelegate(answers_));
  answers_->setSelectionMode(QAbstractItemView::NoSelection);
  answers_->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
  answers_->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Fixed);
  answers_->setColumnWidth(0, 190);
  connect(answers_->horizontalHeader(), &QHeaderView::sectionResized, answers_, &QTableView::resizeRowsToContents,
          Qt::QueuedConnection);
  noAnswers_->setAlignment(Qt::AlignCenter);
  return frame("", column({answers_, noAnswers_}));
}

void DetailsPane::showRun(const RunSnapshot& run) {
  log_->showText(run.log);
  if (!events_.isSharedWith(run.events) || events_.isEmpty()) {
    events_ = run.events;
    eventModel_->setRows(eventRows(events_));
    showAnswers();
  }
  const bool finished = run.status && run.status->state == RunState::kFinished;
  if (finished && finishedRun_ != run.path && answerModel_->rowCount() > 0) bringForward(Tab::kAnswers);
  finishedRun_ = finished ? run.path : QString();
}

void DetailsPane::showAnswers() {
  const Answers answers = answersIn(events_);
  const auto when = [](std::int64_t step) { return step == 0 ? tr("Before training") : tr("After step %1").arg(step); };
  answerModel_->setRows(answers.rows);
  answerModel_->setTitle(1, when(answers.firstStep));
  answerModel_->setTitle(2, answers.latestStep == answers.firstStep ? tr("After training") : when(answers.latestStep));
  answers_->resizeRowsToContents();
  answers_->setVisible(!answers.rows.isEmpty());
  noAnswers_->setVisible(answers.rows.isEmpty());
}

void DetailsPane::bringForward(Tab tab) {
  tabs_->setCurrentIndex(static_cast<int>(tab));
  setOpen(true);
}

void DetailsPane::setOpen(bool open) {
  const bool changes = open == pages_->isHidden();
  pages_->setVisible(open);
  fold_->setIcon(icon(open ? "down" : "up"));
  setStyleProperty(tabs_, "folded", !open);
  setMaximumHeight(open ? QWIDGETSIZE_MAX : 42);
  if (changes) emit toggled(open);
}

}  // namespace trainyard
