#include "ui/pages/run_dialogs.h"

#include <QComboBox>
#include <QEvent>
#include <QLabel>
#include <QPushButton>
#include <array>

#include "recipe/settings.h"
#include "ui/models/wording.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

constexpr std::array kChangeable = {"train.epochs", "train.max_steps", "optimizer.lr"};

QString describe(const Checkpoint& checkpoint) {
  const Position& at = checkpoint.position;
  return dotted(
      {checkpoint.ends_epoch ? QObject::tr("End of epoch %1").arg(at.epoch) : QObject::tr("In epoch %1").arg(at.epoch),
       QObject::tr("step %1").arg(at.step),
       checkpoint.validation_loss ? QObject::tr("validation loss %1").arg(lossText(checkpoint.validation_loss)) : ""});
}

}  // namespace

CommandDialog::CommandDialog(const QString& title, const QString& verb, QWidget* parent)
    : QDialog(parent), rows_(column({}, {}, kGap)), accept_(new QPushButton(verb)) {
  setAttribute(Qt::WA_DeleteOnClose);
  setWindowTitle(title);
  auto* cancel = new QPushButton(tr("Cancel"));
  accept_->setObjectName("accept");
  setRole(accept_, "primary");
  connect(cancel, &QPushButton::clicked, this, &QDialog::reject);
  connect(accept_, &QPushButton::clicked, this, &QDialog::accept);
  setLayout(column({paragraph(title, "title"), rows_, kStretch, row({kStretch, cancel, accept_})}, {24, 20, 24, 20},
                   kMargin));
  accept_->setDefault(true);
  setFixedWidth(580);
}

bool CommandDialog::event(QEvent* event) {
  // A window does not by itself grow and shrink with text that wraps.
  if (event->type() == QEvent::LayoutRequest || event->type() == QEvent::Show) setFixedHeight(heightForWidth(width()));
  return QDialog::event(event);
}

void CommandDialog::addRow(const QString& name, QLayout* content) { rows_->addLayout(formRow(name, content)); }

void CommandDialog::addWidget(QWidget* widget) { rows_->addWidget(widget); }

void CommandDialog::setObstacle(const QString& obstacle) {
  accept_->setEnabled(obstacle.isEmpty());
  accept_->setToolTip(obstacle.isEmpty() ? QString() : plainTip(obstacle));
}

ResumeDialog::ResumeDialog(RunSnapshot run, std::int64_t step, QWidget* parent)
    : CommandDialog(tr("Resume %1").arg(nameOf(run.path)), tr("Resume"), parent),
      run_(std::move(run)),
      from_(comboBox()),
      outcome_(paragraph({}, "caption")) {
  from_->setObjectName("from");
  outcome_->setObjectName("outcome");
  for (const Checkpoint& checkpoint : run_.checkpoints) {
    from_->insertItem(0, describe(checkpoint), static_cast<qint64>(checkpoint.position.step));
  }
  from_->setCurrentIndex(std::max(from_->findData(static_cast<qint64>(step)), 0));
  addRow(tr("From"), column({from_, outcome_}, {}, 3));
  for (const char* key : kChangeable) addWidget(new SettingField(find_setting(key), &draft_));

  connect(from_, &QComboBox::currentIndexChanged, this, &ResumeDialog::refresh);
  connect(&draft_, &RecipeDraft::changed, this, &ResumeDialog::refresh);
  draft_.reset(run_.recipe, {});
}

const Checkpoint& ResumeDialog::chosen() const {
  return run_.checkpoints.at(run_.checkpoints.size() - 1 - from_->currentIndex());
}

QString ResumeDialog::obstacle() const {
  const Position& at = chosen().position;
  const TrainSettings& train = draft_.recipe().train;
  if (train.epochs < at.epoch + (chosen().ends_epoch ? 1 : 0))
    return tr("Nothing is left to train from here. Raise the epochs.");
  if (train.max_steps > 0 && train.max_steps <= at.step)
    return tr("Nothing is left to train from here. Raise the step limit.");
  return {};
}

void ResumeDialog::refresh() {
  const QString nothingLeft = obstacle();
  const QString outcome = from_->currentIndex() == 0
                              ? tr("The run goes on in its own folder.")
                              : tr("An earlier point makes a branch, and leaves this run whole.");
  outcome_->setText(nothingLeft.isEmpty() ? outcome : nothingLeft);
  setRole(outcome_, nothingLeft.isEmpty() ? "caption" : "notice");
  setObstacle(nothingLeft.isEmpty() ? draft_.obstacle() : nothingLeft);
}

QStringList ResumeDialog::arguments() const {
  const Position& at = chosen().position;
  const QString from = chosen().ends_epoch ? QString("epoch:%1").arg(at.epoch) : QString("step:%1").arg(at.step);
  QStringList arguments = {"resume", run_.path, "--from", from, "--detach"};
  // All of them, changed or not: an earlier checkpoint may have been trained with other values than the form shows.
  for (const char* key : kChangeable) arguments.append(QString(key) + "=" + draft_.text(key));
  return arguments;
}

}  // namespace trainyard
