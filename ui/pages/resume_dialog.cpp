#include "ui/pages/resume_dialog.h"

#include <QCheckBox>
#include <QComboBox>
#include <QLineEdit>
#include <QProcess>
#include <array>

#include "recipe/settings.h"
#include "run/run_folder.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/models/task_metrics.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

constexpr std::array kChangeable = {"train.epochs",    "train.max_steps", "optimizer.lr",
                                    "data.skip_steps", "parallel.ranks",  "parallel.devices"};

QString describe(const Checkpoint& checkpoint, Task task) {
  const QString score =
      hasMeaningfulLoss(task) ? QObject::tr("validation loss %1") : QObject::tr("validation reward %1");
  const Position& at = checkpoint.position;
  return joinWithDots(
      {checkpoint.ends_epoch ? QObject::tr("End of epoch %1").arg(at.epoch) : QObject::tr("In epoch %1").arg(at.epoch),
       QObject::tr("step %1").arg(at.step),
       checkpoint.validation_loss ? score.arg(validationText(checkpoint, task)) : ""});
}

bool differs(const RecipeDraft& draft, const Recipe& recipe, const std::string& key) {
  return get_setting(draft.recipe(), key) != get_setting(recipe, key);
}

QString overrideOf(const RecipeDraft& draft, const std::string& key) {
  return QString::fromStdString(key + "=" + get_setting(draft.recipe(), key));
}

}  // namespace

ResumeDialog::ResumeDialog(RunSnapshot run, const ResumeOptions& options, const QString& freeFolder, QWidget* parent)
    : CommandDialog((run.isLive() ? tr("Branch from %1") : tr("Resume %1")).arg(fileName(run.path)),
                    run.isLive() ? tr("Branch") : tr("Resume"), parent),
      run_(std::move(run)),
      from_(comboBox()),
      outcome_(paragraph({}, "caption")),
      branch_(new QCheckBox),
      into_(new QLineEdit(freeFolder)),
      others_(new QLineEdit),
      queue_(new QCheckBox(tr("Wait in the queue until its GPUs are free"))) {
  for (const auto& [widget, name, title] :
       std::initializer_list<std::tuple<QWidget*, const char*, QString>>{{from_, "from", tr("From")},
                                                                         {branch_, "branch", tr("As a branch")},
                                                                         {into_, "into", tr("The branch's folder")},
                                                                         {others_, "others", tr("Other settings")},
                                                                         {queue_, "inQueue", queue_->text()}}) {
    widget->setObjectName(name);
    widget->setAccessibleName(title);
  }
  outcome_->setObjectName("outcome");
  others_->setPlaceholderText("parallel.zero=3 train.recompute=true");
  for (const Checkpoint& checkpoint : std::as_const(run_.checkpoints)) {
    from_->insertItem(0, describe(checkpoint, run_.recipe.task), static_cast<qint64>(checkpoint.position.step));
  }
  if (run_.checkpoints.isEmpty()) {
    const bool hasSaved = std::ranges::count(std::as_const(run_.events), "saved", &Event::type) > 0;
    from_->addItem(hasSaved ? tr("The checkpoints are missing") : tr("The beginning (the run has no checkpoint)"));
  }
  from_->setCurrentIndex(std::max(from_->findData(static_cast<qint64>(options.step.value_or(-1))), 0));

  addRow(tr("From"), column({from_, outcome_}, {}, 3));
  addRow(branch_->accessibleName(), row({branch_, into_}, {}, 0));
  for (const char* key : kChangeable) addWidget(new SettingField(find_setting(key), &draft_));
  addRow(others_->accessibleName(), row({others_}));
  addRow({}, row({queue_}));

  connect(from_, &QComboBox::currentIndexChanged, this, [this] {
    branch_->setChecked(mustBranch());
    refresh();
  });
  connect(branch_, &QCheckBox::toggled, this, &ResumeDialog::refresh);
  connect(into_, &QLineEdit::textChanged, this, &ResumeDialog::refresh);
  connect(&draft_, &RecipeDraft::changed, this, &ResumeDialog::refresh);
  draft_.reset(run_.recipe, {});
  branch_->setChecked(mustBranch());
  applyOverrides(options.overrides);
}

void ResumeDialog::applyOverrides(const QStringList& overrides) {
  for (const QString& change : overrides) {
    const QString key = change.section('=', 0, 0);
    if (std::ranges::count(kChangeable, key) > 0) {
      draft_.edit(key, change.section('=', 1));
    } else {
      others_->setText((others_->text() + " " + change).trimmed());
    }
  }
}

const Checkpoint* ResumeDialog::chosen() const {
  if (run_.checkpoints.isEmpty()) return nullptr;
  return &run_.checkpoints.at(run_.checkpoints.size() - 1 - from_->currentIndex());
}

bool ResumeDialog::mustBranch() const { return run_.isLive() || from_->currentIndex() > 0; }

QString ResumeDialog::disabledReason() const {
  if (branch_->isChecked() && into_->text().trimmed().isEmpty()) return tr("Enter a folder for the branch.");
  if (chosen() == nullptr) return {};
  const Position& at = chosen()->position;
  const TrainSettings& train = draft_.recipe().train;
  if (train.epochs < at.epoch + (chosen()->ends_epoch ? 1 : 0))
    return tr("No steps remain after this checkpoint. Increase train.epochs.");
  if (train.max_steps > 0 && train.max_steps <= at.step)
    return tr("No steps remain after this checkpoint. Increase train.max_steps.");
  return {};
}

void ResumeDialog::refresh() {
  // When the GPUs change, the number of ranks follows them.
  const bool hadOtherGpus = std::exchange(hasOtherGpus_, differs(draft_, run_.recipe, "parallel.devices"));
  if (hasOtherGpus_ && !hadOtherGpus && !differs(draft_, run_.recipe, "parallel.ranks")) {
    draft_.edit("parallel.ranks", "auto");
  }
  const QString problem = disabledReason();
  const QString outcome = branch_->isChecked() ? tr("This creates a branch. The original run is not changed.")
                                               : tr("The run continues in its current folder.");
  branch_->setEnabled(!mustBranch() && chosen() != nullptr);
  into_->setEnabled(branch_->isChecked());
  outcome_->setText(problem.isEmpty() ? outcome : windowText(problem));
  setRole(outcome_, problem.isEmpty() ? "caption" : "notice");
  setDisabledReason(problem.isEmpty() ? draft_.disabledReason() : problem);
}

QStringList ResumeDialog::arguments() const {
  QStringList arguments =
      queue_->isChecked() ? QStringList{"queue", "add", run_.path} : QStringList{"resume", run_.path, "--detach"};
  // Without --from, a resume skips a damaged checkpoint and uses the previous one.
  if (const Checkpoint* from = chosen(); from != nullptr && branch_->isChecked()) {
    const Position& at = from->position;
    arguments << "--from" << (from->ends_epoch ? QString("epoch:%1").arg(at.epoch) : fromStep(at.step));
  }
  if (branch_->isChecked()) arguments << "--into" << fromPath(run_path(toPath(into_->text().trimmed())));
  // An earlier checkpoint may have been trained with other values than the form shows.
  for (const std::string key : kChangeable) {
    const bool followsGpus = key == "parallel.ranks" && hasOtherGpus_;
    const bool isImplied = (from_->currentIndex() == 0 && !followsGpus) || !find_setting(key).applies(run_.recipe);
    if (differs(draft_, run_.recipe, key) || !isImplied) arguments.append(overrideOf(draft_, key));
  }
  return arguments + QProcess::splitCommand(others_->text());
}

ChangeDialog::ChangeDialog(RunSnapshot run, QWidget* parent)
    : CommandDialog(tr("Change the settings of %1").arg(fileName(run.path)), tr("Change"), parent),
      run_(std::move(run)) {
  auto* fields = column({}, {}, 6);
  for (const bool basic : {true, false}) {
    for (const Setting& setting : settings()) {
      if (setting.live && setting.basic == basic) fields->addWidget(new SettingField(setting, &draft_));
    }
  }
  addWidget(frame("", fields));
  connect(&draft_, &RecipeDraft::changed, this, [this] {
    const bool isSame = ChangeDialog::arguments().size() == 2 && draft_.disabledReason().isEmpty();
    setDisabledReason(isSame ? tr("No setting has been changed.") : draft_.disabledReason());
  });
  draft_.reset(run_.recipe, {});
}

QStringList ChangeDialog::arguments() const {
  QStringList arguments = {"set", run_.path};
  for (const Setting& setting : settings()) {
    if (setting.live && differs(draft_, run_.recipe, setting.key)) arguments.append(overrideOf(draft_, setting.key));
  }
  return arguments;
}

}  // namespace trainyard
