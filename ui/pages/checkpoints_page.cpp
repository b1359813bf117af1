#include "ui/pages/checkpoints_page.h"

#include <QAction>
#include <QHeaderView>
#include <QJsonDocument>
#include <QJsonObject>
#include <QTableView>

#include "ui/models/invocation.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/models/wording.h"
#include "ui/pages/export_dialog.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kMarksColumn = 1;

/// `report` is what `export --json` printed.
QString exportOutcome(const QString& destination, const QString& report) {
  const QJsonObject fields = QJsonDocument::fromJson(report.toUtf8()).object();
  QStringList lines = {CheckpointsPage::tr("Exported to %1").arg(destination), fields["summary"].toString()};
  lines += fields["notices"].toVariant().toStringList();
  return lines.join('\n');
}

}  // namespace

CheckpointsPage::CheckpointsPage()
    : resume_(command(this, "resumeHere", tr("Resume from here…"), icon("resume"))),
      export_(command(this, "export", tr("Export…"), icon("export", Ink::kOnAccent), QKeySequence("Ctrl+E"))),
      banner_(new Banner("exportBanner")),
      model_(new TableModel(checkpointColumns(), this, kMarksColumn)),
      table_(table(model_, "checkpoints")),
      summary_(label({}, "muted")),
      empty_(emptyView("checkpoints", tr("No checkpoints yet"),
                       tr("A run saves at the end of each epoch, and when you press Save now or Stop."))) {
  auto* layout = column({banner_, makeCard()}, {}, kGap);
  layout->setStretch(1, 1);
  setLayout(layout);

  connect(table_->selectionModel(), &QItemSelectionModel::selectionChanged, this, &CheckpointsPage::refresh);
  connect(resume_, &QAction::triggered, this, [this] { emit resumeRequested(*selectedStep()); });
  connect(export_, &QAction::triggered, this, &CheckpointsPage::askToExport);
  refresh();
}

QWidget* CheckpointsPage::makeCard() {
  table_->verticalHeader()->setDefaultSectionSize(40);
  table_->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
  table_->horizontalHeader()->setSectionResizeMode(0, QHeaderView::Fixed);
  table_->setColumnWidth(0, 160);
  auto* heading =
      row({label(tr("Checkpoints"), "heading"), summary_, kStretch, button(resume_), button(export_, "primary")},
          {13, kGap, kGap, 4});
  auto* layout = column({heading, table_, empty_}, {1, 0, 1, 8}, 0);
  layout->setStretchFactor(table_, 1);
  layout->setStretchFactor(empty_, 1);
  return frame("card", layout);
}

void CheckpointsPage::showRun(const RunSnapshot& run, const QString& resumeObstacle) {
  if (run.path != run_.path) model_->setRows({});
  // The selection stays on the newest checkpoint until the user picks another.
  const bool onNewest = table_->currentIndex().row() <= 0;
  run_ = run;
  resumeObstacle_ = resumeObstacle;
  model_->setRows(checkpointRows(run.checkpoints));
  if (onNewest || !selectedStep()) table_->selectRow(0);
  refresh();
}

std::optional<std::int64_t> CheckpointsPage::selectedStep() const {
  const QModelIndexList selected = table_->selectionModel()->selectedRows();
  return selected.isEmpty() ? std::nullopt : std::optional<std::int64_t>(model_->keyAt(selected.first()).toLongLong());
}

void CheckpointsPage::askToExport() {
  auto* dialog = new ExportDialog(run_, *selectedStep(), this);
  connect(dialog, &QDialog::accepted, this, [this, dialog] { runExport(dialog->arguments(), dialog->destination()); });
  dialog->open();
}

void CheckpointsPage::runExport(const QStringList& arguments, const QString& destination) {
  exporting_ = true;
  refresh();
  banner_->showProgress(tr("Exporting to %1…").arg(destination));
  const Invocation* invocation = Invocation::start(arguments);
  connect(invocation, &Invocation::progressed, banner_,
          [this](const QString& line, int percent) { banner_->showProgress(line, percent); });
  connect(invocation, &Invocation::succeeded, banner_,
          [this, destination](const QString& report) { banner_->showSuccess(exportOutcome(destination, report)); });
  connect(invocation, &Invocation::failed, banner_,
          [this](const Refusal& refusal) { banner_->showFailure(tr("Could not export. %1").arg(refusal.text())); });
  connect(invocation, &QObject::destroyed, this, [this] {
    exporting_ = false;
    refresh();
  });
}

void CheckpointsPage::refresh() {
  const bool any = !run_.checkpoints.isEmpty();
  table_->setVisible(any);
  empty_->setVisible(!any);
  std::int64_t bytes = 0;
  for (const Checkpoint& checkpoint : std::as_const(run_.checkpoints)) bytes += checkpoint.bytes();
  summary_->setText(any ? tr("%1 on disk").arg(bytesText(bytes)) : QString());

  const QString unselected = selectedStep() ? QString() : tr("Choose a checkpoint first.");
  setAvailable(resume_, resumeObstacle_.isEmpty() ? unselected : resumeObstacle_);
  setAvailable(export_, exporting_ ? tr("Another export is under way.") : unselected);
}

}  // namespace trainyard
