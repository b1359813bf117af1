#include "ui/pages/checkpoints_page.h"

#include <QAction>
#include <QHeaderView>
#include <QPainter>
#include <QSplitter>
#include <QStyledItemDelegate>
#include <QTableView>

#include <QMenu>
#include "ui/editor/start_view.h"
#include "ui/models/task_metrics.h"
#include "ui/pages/export_banner.h"
#include "ui/pages/export_dialog.h"
#include "ui/pages/tensor_panel.h"
#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr int kFlagsColumn = 1;
constexpr int kEpochColumn = 2;
constexpr int kLossColumn = 4;
constexpr int kValidationColumn = 5;
constexpr int kScoreColumn = 6;
constexpr int kAgeColumn = 8;
constexpr int kIntegrityColumn = 9;
constexpr int kFullTableWidth = 860;
constexpr int kAgeMilliseconds = 30'000;
constexpr auto kSplitKey = "checkpoints/split";

/// Keeps the status colour in a selected row, where the style sheet would override it.
class IntegrityDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  [[nodiscard]] QString displayText(const QVariant&, const QLocale&) const override { return {}; }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyledItemDelegate::paint(painter, option, index);
    const QString text = index.data().toString();
    ColorRole colorRole = text == integrityText(Integrity::kVerified) ? ColorRole::kSuccess : ColorRole::kMuted;
    if (text == integrityText(Integrity::kDamaged)) colorRole = ColorRole::kDanger;
    painter->save();
    painter->setPen(color(colorRole));
    painter->drawText(option.rect.adjusted(13, 0, 0, -1), Qt::AlignVCenter, text);
    painter->restore();
  }
};

}  // namespace

CheckpointsPage::CheckpointsPage()
    : resume_(command(this, "resumeHere", tr("Resume from here…"), icon("resume"))),
      followUp_(command(this, "followUp", tr("New run…"), icon("new"))),
      try_(command(this, "tryHere", tr("Try"), icon("try"))),
      pin_(command(this, "pin", tr("Unpin"), icon("pin"))),
      delete_(command(this, "deleteCheckpoint", tr("Delete…"), icon("delete"), QKeySequence::Delete)),
      export_(command(this, "export", tr("Export…"), icon("export", ColorRole::kOnAccent), QKeySequence("Ctrl+E"))),
      again_(command(this, "checkAgain", tr("Check again"))),
      exportBanner_(new ExportBanner),
      banner_(new RunBanner("checkpointBanner")),
      model_(new TableModel(checkpointColumns(), this, kFlagsColumn)),
      table_(table(model_, "checkpoints")),
      title_(new ElidedLabel("heading")),
      summary_(new ElidedLabel("muted")),
      unreadable_(paragraph({}, "error")),
      empty_(emptyView("checkpoints", tr("No checkpoints yet"),
                       tr("A run saves at the end of each epoch, and when you click “Save now” or “Stop”."))),
      followUpButton_(button(followUp_)),
      deleteButton_(button(delete_)),
      tensors_(new TensorPanel(again_)) {
  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->setHandleWidth(kGap);
  splitter->setChildrenCollapsible(false);
  splitter->addWidget(makePanel());
  splitter->addWidget(tensors_);
  const auto place = [splitter] {
    if (!splitter->restoreState(preference(kSplitKey).toByteArray())) splitter->setSizes({1000, 1000});
  };
  place();
  connect(tensors_, &TensorPanel::opened, this, place);
  connect(splitter, &QSplitter::splitterMoved, this, [splitter] { setPreference(kSplitKey, splitter->saveState()); });
  auto* layout = column({exportBanner_, banner_, splitter}, {}, kGap);
  layout->setStretchFactor(splitter, 1);
  setLayout(layout);
  connectParts();
  updateCommands();
}

QWidget* CheckpointsPage::makePanel() {
  makeTable();
  title_->setText(tr("Checkpoints"));
  unreadable_->setObjectName("unreadableCheckpoints");
  unreadable_->setContentsMargins(13, 4, 13, 4);
  QToolButton* pin = button(pin_);
  pin->setMinimumWidth(84);  // Fit the longer label, so that the other buttons never move.
  deleteButton_->setAccessibleName(delete_->text());
  auto* heading = row({title_, summary_, kStretch, deleteButton_, pin, button(try_), followUpButton_, button(resume_),
                       button(export_, "primary")},
                      {13, kGap, kGap, 4}, 6);
  auto* layout = column({heading, unreadable_, table_, empty_}, {1, 0, 1, 8}, 0);
  layout->setStretchFactor(table_, 1);
  layout->setStretchFactor(empty_, 1);
  return frame("panel", layout);
}

void CheckpointsPage::makeTable() {
  table_->setAccessibleName(tr("Checkpoints"));
  table_->setSelectionMode(QAbstractItemView::ExtendedSelection);
  table_->setItemDelegateForColumn(kIntegrityColumn, new IntegrityDelegate(table_));
  table_->verticalHeader()->setDefaultSectionSize(36);
  QHeaderView* header = table_->horizontalHeader();
  header->setResizeContentsPrecision(0);
  header->setSectionResizeMode(QHeaderView::ResizeToContents);
  header->setSectionResizeMode(kFlagsColumn, QHeaderView::Stretch);
  for (const auto& [section, width] : {std::pair(0, 136), std::pair(kIntegrityColumn, 108)}) {
    header->setSectionResizeMode(section, QHeaderView::Fixed);
    header->resizeSection(section, width);
  }
}

void CheckpointsPage::connectParts() {
  ages_.setInterval(kAgeMilliseconds);
  connect(&ages_, &QTimer::timeout, this, &CheckpointsPage::showCheckpoints);
  connect(&inspector_, &CheckpointInspector::found, this, &CheckpointsPage::showCheckpoints);
  connect(&inspector_, &CheckpointInspector::progressed, this,
          [this] { tensors_->showProgress(inspector_.progress()); });
  connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, this, &CheckpointsPage::showSelection);
  connect(table_, &QAbstractItemView::pressed, this, [this] { isPicked_ = true; });
  connect(resume_, &QAction::triggered, this, [this] { emit resumeRequested(selected()->position.step); });
  connect(try_, &QAction::triggered, this, [this] { emit tryRequested(selected()->position.step); });
  connect(followUp_, &QAction::triggered, this, &CheckpointsPage::askToFollowUp);
  connect(pin_, &QAction::triggered, this, &CheckpointsPage::togglePin);
  connect(delete_, &QAction::triggered, this, &CheckpointsPage::askToDelete);
  connect(export_, &QAction::triggered, this, [this] { askToExport(selected()->position.step); });
  connect(again_, &QAction::triggered, &inspector_, &CheckpointInspector::inspectAgain);
  connect(exportBanner_, &ExportBanner::ended, this, &CheckpointsPage::updateCommands);
}

void CheckpointsPage::showRun(const RunSnapshot& run, const QString& resumeDisabledReason) {
  const bool isOther = run.path != run_.path;
  const bool differs = isOther || !sameCheckpoints(run.checkpoints, run_.checkpoints);
  // Do not copy the history: sharing its lists would force the reader thread to detach them at every step.
  run_.path = run.path;
  run_.status = run.status;
  run_.recipe = run.recipe;
  run_.checkpoints = run.checkpoints;
  resumeDisabledReason_ = resumeDisabledReason;
  exportBanner_->showRun(run.path);
  banner_->showRun(run.path);
  if (isOther) {
    model_->setRows({});
    isPicked_ = false;
  }
  if (differs) {
    if (isVisible()) inspector_.scan(run_.path, run_.checkpoints);
    showCheckpoints();
  }
  updateCommands();
}

void CheckpointsPage::showEvent(QShowEvent*) {
  ages_.start();
  inspector_.scan(run_.path, run_.checkpoints);
  showCheckpoints();
}

void CheckpointsPage::hideEvent(QHideEvent*) {
  ages_.stop();
  inspector_.inspect(std::nullopt);
}

void CheckpointsPage::fitColumns() {
  const std::string metric = bestMetric(run_.checkpoints);
  const QString title = fromView(score_title(metric));
  model_->setTitle(kScoreColumn, fontMetrics().elidedText(title, Qt::ElideMiddle, 100));
  table_->setColumnHidden(kScoreColumn, metric.empty());
  // In a narrow window, hide these columns to leave space for the flags.
  const bool isNarrow = width() < kFullTableWidth;
  table_->setColumnHidden(kEpochColumn, isNarrow || !metric.empty());
  table_->setColumnHidden(kAgeColumn, isNarrow);
  const bool hasLoss = hasMeaningfulLoss(run_.recipe.task);
  table_->setColumnHidden(kLossColumn, !hasLoss || (isNarrow && !metric.empty()));
  model_->setTitle(kValidationColumn, hasLoss ? tr("Val loss") : tr("Val reward"));
  title_->setHidden(isNarrow);
  summary_->setHidden(isNarrow);
  deleteButton_->setToolButtonStyle(isNarrow ? Qt::ToolButtonIconOnly : Qt::ToolButtonTextBesideIcon);
}

CheckpointList CheckpointsPage::selection() const {
  CheckpointList checkpoints;
  for (const QModelIndex& index : table_->selectionModel()->selectedRows()) {
    if (const Checkpoint* found = checkpointAt(run_.checkpoints, model_->keyAt(index).toLongLong()))
      checkpoints.append(found);
  }
  return checkpoints;
}

const Checkpoint* CheckpointsPage::selected() const {
  const CheckpointList checkpoints = selection();
  return checkpoints.size() == 1 ? checkpoints.first() : nullptr;
}

bool CheckpointsPage::isDamaged(const Checkpoint& checkpoint) const {
  return inspector_.health().value(checkpoint.position.step).integrity == Integrity::kDamaged;
}

CheckpointList CheckpointsPage::deletable() const {
  CheckpointList checkpoints = selection();
  checkpoints.removeIf(
      [this](const Checkpoint* one) { return !deleteDisabledReason(run_, *one, isDamaged(*one)).isEmpty(); });
  return checkpoints;
}

void CheckpointsPage::togglePin() {
  CheckpointList chosen = selection();
  if (!std::ranges::all_of(chosen, isPinned)) {
    chosen.removeIf([](const Checkpoint* one) { return one->pinned; });
    change(checkpointCommands("pin", run_, chosen), tr("Could not pin the checkpoint. %1"));
    return;
  }
  const bool isSeveral = chosen.size() > 1;
  if (isSeveral) chosen.removeIf([](const Checkpoint* one) { return one->starts_branch; });
  const auto unpin = [this, commands = checkpointCommands("unpin", run_, chosen)] {
    change(commands, tr("Could not unpin the checkpoint. %1"));
  };
  if (isSeveral) {
    confirm(this, tr("Unpin the selected checkpoints?"),
            tr("Rotation may then remove them. Those that start a branch stay protected."), tr("Unpin"), unpin);
  } else {
    unpin();
  }
}

void CheckpointsPage::askToDelete() {
  const CheckpointList doomed = deletable();
  confirm(this,
          doomed.size() == 1 ? tr("Delete the checkpoint at step %1?").arg(doomed.first()->position.step)
                             : tr("Delete %1 checkpoints?").arg(doomed.size()),
          deletionWarning(run_, doomed, selection().size() - doomed.size()), tr("Delete"),
          [this, commands = checkpointCommands("delete", run_, doomed)] {
            change(commands, tr("Could not delete the checkpoint. %1"));
          });
}

void CheckpointsPage::askToFollowUp() {
  const auto request = [this, run = run_.path, step = selected()->position.step](const QString& data) {
    emit followUpRequested(run, step, data);
  };
  QMenu* menu = popupMenu(this);
  if (run_.traits().has_text_rows) {
    QAction* other = menu->addAction(tr("From these weights, on other data…"));
    other->setObjectName("followUpOnData");
    connect(other, &QAction::triggered, this, [this, request] { chooseDataFile(this, request); });
  }
  QAction* same = menu->addAction(tr("From these weights, with this run's settings"));
  same->setObjectName("followUpAsIs");
  connect(same, &QAction::triggered, this, [request] { request({}); });
  menu->popup(followUpButton_->mapToGlobal(followUpButton_->rect().bottomLeft()));
}

void CheckpointsPage::change(const QList<QStringList>& commands, const QString& failure) {
  if (!changing_) banner_->hide();
  changing_ = !commands.isEmpty();
  deleting_ = changing_ && commands.first().first() == "delete";
  showSelection();
  if (!changing_) return;
  const CliProcess* process = CliProcess::start(commands.first());
  connect(process, &CliProcess::failed, this, [this, failure, run = commands.first().at(1)](const UiError& error) {
    banner_->setFailure(run, failure.arg(error.text()));
  });
  connect(process, &QObject::destroyed, this, [this, rest = commands.mid(1), failure] {
    change(rest, failure);
    emit changed();
  });
}

void CheckpointsPage::askToExport(std::int64_t step) {
  if (exportBanner_->isExporting(run_.path)) {
    emit exportStarted();
    return;
  }
  auto* dialog = new ExportDialog(run_, step, window());
  connect(dialog, &QDialog::accepted, this, [this, dialog, run = run_.path] {
    exportBanner_->start(run, dialog->arguments(), dialog->destination());
    updateCommands();
    emit exportStarted();
  });
  dialog->open();
}

void CheckpointsPage::showCheckpoints() {
  // The selection follows the run's default checkpoint until the user picks one.
  const int row = table_->currentIndex().row();
  const bool follows = (row < 0 || row == defaultRow_) && !isPicked_ && selection().size() < 2;
  model_->setRows(checkpointRows(run_.checkpoints, inspector_.health(), run_.recipe.task));
  const Checkpoint* result = defaultCheckpoint(run_.checkpoints, run_.recipe.train.early_stopping);
  defaultRow_ = result == nullptr ? 0 : static_cast<int>(&run_.checkpoints.constLast() - result);
  if (follows || selection().isEmpty()) {
    table_->selectionModel()->setCurrentIndex(model_->index(defaultRow_, 0),
                                              QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
  }
  fitColumns();

  const bool any = !run_.checkpoints.isEmpty();
  table_->setVisible(any);
  tensors_->setVisible(any);
  empty_->setVisible(!any);
  std::int64_t bytes = 0;
  for (const Checkpoint& checkpoint : std::as_const(run_.checkpoints)) bytes += checkpoint.bytes();
  summary_->setText(any ? tr("%1 on disk").arg(bytesText(bytes)) : QString());
  const QStringList unreadable = inspector_.unreadable();
  unreadable_->setVisible(!unreadable.isEmpty());
  unreadable_->setText(tr("Unreadable checkpoints are not listed: %1").arg(unreadable.mid(0, 3).join('\n')));
  showSelection();
}

void CheckpointsPage::showSelection() {
  updateCommands();
  if (!isVisible()) return;
  const Checkpoint* checkpoint = selected();
  // Reading a checkpoint locks it, which would block its deletion.
  inspector_.inspect(checkpoint == nullptr || deleting_ ? std::nullopt : std::optional(checkpoint->position.step));
  const CheckpointInspector::Tensors tensors = inspector_.tensors();
  const QString damage = checkpoint == nullptr ? "" : inspector_.health().value(checkpoint->position.step).damage;
  tensors_->showTensors(tensors.list.value_or(QJsonArray()), damage.isEmpty() ? tensors.problem : damage);
  tensors_->showProgress(inspector_.progress());
}

void CheckpointsPage::updateCommands() {
  const CheckpointList chosen = selection();
  setCommandText(pin_, !chosen.isEmpty() && std::ranges::all_of(chosen, isPinned) ? tr("Unpin") : tr("Pin"));
  if (chosen.isEmpty()) {
    for (QAction* action : {resume_, followUp_, try_, pin_, delete_, export_, again_}) {
      setDisabledReason(action, tr("Select a checkpoint first."));
    }
    return;
  }
  const Checkpoint& first = *chosen.first();
  const QString several = chosen.size() > 1 ? tr("Select only one checkpoint.") : QString();
  const QString unusable = several.isEmpty() && isDamaged(first) ? tr("This checkpoint is damaged.") : several;
  const QString busy = changing_ ? tr("The previous change is in progress.") : QString();
  const bool isExporting = exportBanner_->isExporting(run_.path);
  QString undeletable = isExporting ? tr("An export is in progress.") : busy;
  if (!changing_ && deletable().isEmpty()) {
    undeletable = several.isEmpty() ? deleteDisabledReason(run_, first, isDamaged(first))
                                    : tr("Each of these is pinned, starts a branch or is needed to resume.");
  }
  setDisabledReason(resume_, unusable.isEmpty() ? resumeDisabledReason_ : unusable);
  setDisabledReason(followUp_, unusable);
  setDisabledReason(try_, unusable);
  setDisabledReason(export_, isExporting ? tr("Another export is in progress.") : unusable);
  setDisabledReason(pin_, busy);
  setDisabledReason(delete_, undeletable);
  setDisabledReason(again_, several);
}

}  // namespace trainyard
