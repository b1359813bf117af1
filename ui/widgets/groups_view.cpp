#include "ui/widgets/groups_view.h"

#include <QAction>
#include <QHeaderView>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QTableView>

#include <QScrollBar>
#include "ui/models/failure_advice.h"
#include "ui/models/table_model.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/widgets/parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr int kRangeColumn = 1;
/// Shared by a group's texts. Laying out much more would freeze the window.
constexpr qsizetype kMaxChars = 200'000;

QString numberText(double value) { return QString::number(value, 'g', 3); }

QString excerptOf(const std::string& text, qsizetype limit) {
  const QString all = QString::fromStdString(text);
  return all.size() <= limit
             ? all
             : GroupsView::tr("%1… [%2 more characters]").arg(all.left(limit), QString::number(all.size() - limit));
}

Row rowOf(const CompletionGroup& group, qsizetype place) {
  double sum = 0;
  double low = qInf();
  double high = -qInf();
  for (const SampledCompletion& one : group.completions) {
    sum += one.reward;
    low = std::min(low, one.reward);
    high = std::max(high, one.reward);
  }
  const QString range =
      group.is_tied() ? GroupsView::tr("tied") : GroupsView::tr("%1 to %2").arg(numberText(low), numberText(high));
  return {.key = QString::number(place),
          .cells = {QString::number(sum / static_cast<double>(group.completions.size()), 'f', 2), range,
                    QString::fromStdString(group.prompt).left(200).simplified()},
          .tone = group.is_tied() ? Tone::kWarning : Tone::kMuted,
          .tip = QString::fromStdString(group.origin.file) + ":" + QString::number(group.origin.line)};
}

QString detailsOf(const SampledCompletion& one, const std::vector<std::string>& rewards) {
  QStringList parts = {
      GroupsView::tr("advantage %1").arg(QString::asprintf(one.advantage == 0 ? "%.0f" : "%+.2f", one.advantage)),
      one.ids.size() == 1 ? GroupsView::tr("1 token") : GroupsView::tr("%1 tokens").arg(one.ids.size())};
  for (std::size_t i = 0; i < std::min(rewards.size(), one.scores.size()); ++i) {
    parts.append(fromView(score_title(rewards[i])) + ": " + numberText(one.scores[i]));
  }
  return joinWithDots(parts);
}

QTextCharFormat captionFormat(ColorRole role, QFont::Weight weight = QFont::DemiBold) {
  QTextCharFormat format;
  format.setFont(textFont(12, weight));
  format.setForeground(color(role));
  return format;
}

void writeGroup(QTextCursor& cursor, const CompletionGroup& group) {
  const qsizetype limit = kMaxChars / (std::ssize(group.completions) + 2);
  const QTextCharFormat plain;
  cursor.insertText(GroupsView::tr("Prompt") + "  ", captionFormat(ColorRole::kMuted));
  cursor.insertText(excerptOf(group.prompt, limit), plain);
  if (!group.reference.empty()) {
    cursor.insertText("\n" + GroupsView::tr("Reference") + "  ", captionFormat(ColorRole::kMuted));
    cursor.insertText(excerptOf(group.reference, limit), plain);
  }
  if (group.is_tied()) {
    cursor.insertText("\n" + GroupsView::tr("Tied: equal rewards teach nothing."), captionFormat(ColorRole::kWarning));
  }
  std::vector<SampledCompletion> completions = group.completions;
  std::ranges::stable_sort(completions, std::greater(), &SampledCompletion::reward);
  for (const SampledCompletion& one : completions) {
    const ColorRole role = one.advantage > 0   ? ColorRole::kSuccess
                           : one.advantage < 0 ? ColorRole::kDanger
                                               : ColorRole::kText;
    cursor.insertText("\n\n" + GroupsView::tr("Reward %1").arg(numberText(one.reward)), captionFormat(role));
    if (one.is_cut) cursor.insertText(" · " + GroupsView::tr("truncated"), captionFormat(ColorRole::kWarning));
    cursor.insertText(" · " + detailsOf(one, group.score_names), captionFormat(ColorRole::kMuted, QFont::Normal));
    cursor.insertText("\n" + (one.text.empty() ? GroupsView::tr("(no text)") : excerptOf(one.text, limit)), plain);
  }
}

}  // namespace

GroupsView::GroupsView()
    : step_(new QLineEdit),
      follow_(command(this, "followGroups", tr("Latest"))),
      summary_(new ElidedLabel("caption")),
      model_(new TableModel({{tr("Reward"), true}, {tr("Range")}, {tr("Prompt")}}, this, kRangeColumn)),
      table_(table(model_, "groups")),
      text_(new QPlainTextEdit),
      message_(paragraph({}, "muted")) {
  step_->setObjectName("groupStep");
  step_->setAccessibleName(tr("Step"));
  step_->setFixedWidth(64);
  follow_->setCheckable(true);
  follow_->setToolTip(tr("Follow the run's latest step"));
  summary_->setObjectName("groupsSummary");
  table_->setAccessibleName(tr("Groups"));
  table_->verticalHeader()->setDefaultSectionSize(24);
  table_->horizontalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
  table_->horizontalHeader()->setSectionResizeMode(2, QHeaderView::Stretch);
  text_->setObjectName("groupText");
  text_->setAccessibleName(tr("The selected prompt's completions"));
  text_->setReadOnly(true);
  text_->setUndoRedoEnabled(false);
  text_->document()->setDocumentMargin(9);
  message_->setObjectName("groupsMessage");
  message_->setAlignment(Qt::AlignCenter);
  for (QWidget* view : std::initializer_list<QWidget*>{table_, text_, message_}) {
    view->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  }
  auto* bar = row({label(tr("Step"), "caption"), step_, button(follow_, "chip"), summary_}, {13, 4, 0, 0});
  bar->setStretch(3, 1);
  auto* side = column({bar, table_}, {}, 2);
  side->setStretch(1, 1);
  auto* layout = row({side, column({text_, message_})});
  layout->setStretch(0, 4);
  layout->setStretch(1, 5);
  setLayout(layout);
  connectControls();
}

void GroupsView::connectControls() {
  connect(step_, &QLineEdit::returnPressed, this, [this] { showStep(step_->text().toLongLong()); });
  connect(follow_, &QAction::triggered, this, [this] {
    picked_ = loaded_;
    load();
  });
  // The next step must not replace what the user is reading or typing.
  const auto stay = [this] {
    if (follow_->isChecked()) follow_->trigger();
  };
  connect(table_, &QAbstractItemView::pressed, this, stay);
  connect(step_, &QLineEdit::textEdited, this, stay);
  connect(text_->verticalScrollBar(), &QAbstractSlider::actionTriggered, this, stay);
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &GroupsView::showSelected);
  connect(&Theme::instance(), &Theme::changed, this, &GroupsView::showSelected);
}

void GroupsView::showRun(const RunSnapshot& run) {
  // The step at which a run gives up on ties has groups, but no metrics.
  latest_ = qRound64(run.history.train.end(Axis::kStep)) + (failedOnTies(run) ? 1 : 0);
  if (std::exchange(run_, run.path) != run.path) {
    loaded_ = 0;
    follow_->setChecked(true);
    step_->clear();
    showMessage(tr("A step's completions appear here."));
  }
  load();
}

void GroupsView::showStep(std::int64_t step) {
  picked_ = step;
  loaded_ = -1;  // It may have failed before, or have been sampled again since.
  follow_->setChecked(false);
  load();
}

void GroupsView::load() {
  const std::int64_t step = follow_->isChecked() ? latest_ : picked_;
  if (!isVisible() || isReading_ || step == loaded_) return;
  loaded_ = step;
  isReading_ = true;
  const auto finish = [this, step, run = run_](const std::function<void()>& show) {
    isReading_ = false;
    if (run == run_) {
      step_->setText(QString::number(step));
      show();
    }
    load();
  };
  const auto read = [this, finish, step, run = run_]() -> Continuation {
    return [this, finish, groups = read_step_groups(toPath(run), step)] { finish([&] { showGroups(groups); }); };
  };
  inBackground(this, read,
               [this, finish](const UiError& error) { finish([&] { showMessage(windowText(error.text())); }); });
}

void GroupsView::showGroups(std::vector<CompletionGroup> groups) {
  groups_ = std::move(groups);
  // The groups that the step learned from come first.
  const auto tied = std::ranges::stable_partition(groups_, std::not_fn(&CompletionGroup::is_tied));
  QList<Row> rows;
  for (const CompletionGroup& group : groups_) rows.append(rowOf(group, rows.size()));
  model_->setRows(rows);
  summary_->setText(tr("%1 of %2 tied").arg(tied.size()).arg(groups_.size()));
  message_->hide();
  text_->show();
  table_->selectRow(0);
  showSelected();
}

void GroupsView::showMessage(const QString& message) {
  groups_.clear();
  model_->setRows({});
  summary_->clear();
  message_->setText(message);
  message_->show();
  text_->hide();
}

void GroupsView::showSelected() {
  text_->clear();
  const int place = table_->currentIndex().row();
  if (place < 0 || place >= std::ssize(groups_)) return;
  QTextCursor cursor(text_->document());
  cursor.beginEditBlock();
  writeGroup(cursor, groups_[place]);
  cursor.endEditBlock();
  text_->moveCursor(QTextCursor::Start);
}

}  // namespace trainyard
