#include "ui/widgets/run_header.h"

#include <QAction>
#include <QProgressBar>

#include "ui/models/invocation.h"
#include "ui/models/wording.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kBarSteps = 1000;

bool isIn(const RunSnapshot& run, RunState state) { return run.status && run.status->state == state; }
bool isPaused(const RunSnapshot& run) { return isIn(run, RunState::kPaused) || isIn(run, RunState::kSuspended); }

}  // namespace

RunHeader::RunHeader()
    : pause_(command(this, "pause", tr("Continue"), icon("play"), QKeySequence("Ctrl+P"))),
      save_(command(this, "save", tr("Save now"), icon("save"), QKeySequence::Save)),
      stop_(command(this, "stop", tr("Stop"), icon("stop"), QKeySequence("Ctrl+."))),
      resume_(command(this, "resume", tr("Resume…"), icon("resume"), QKeySequence("Ctrl+R"))),
      name_(new ElidedLabel("title")),
      state_(label({}, "state")),
      progress_(new ElidedLabel("muted")),
      bar_(new QProgressBar) {
  name_->setObjectName("runName");
  state_->setObjectName("runState");
  progress_->setObjectName("runProgress");
  setRole(bar_, "edge");
  bar_->setRange(0, kBarSteps);
  bar_->setTextVisible(false);
  QFrame* header = pageHeader(row({name_, state_, kStretch}, {}, 10), progress_, makeButtons());
  // The bar lies on the header's lower edge, so that it takes no room.
  auto* layout = new QGridLayout(this);
  layout->setContentsMargins({});
  layout->addWidget(header, 0, 0);
  layout->addWidget(bar_, 0, 0, Qt::AlignBottom);

  connect(pause_, &QAction::triggered, this, [this] { send({isPaused(run_) ? "continue" : "pause", run_.path}); });
  connect(save_, &QAction::triggered, this, [this] { send({"save", run_.path}); });
  connect(stop_, &QAction::triggered, this, [this] { send({"stop", run_.path}); });
  refresh();
}

QLayout* RunHeader::makeButtons() {
  QToolButton* pause = button(pause_);
  pause->ensurePolished();
  pause->setFixedWidth(pause->sizeHint().width());  // That of its longer name, so that its neighbours never move.
  return row({pause, button(save_), button(stop_), button(resume_)});
}

void RunHeader::showRun(const RunSnapshot& run) {
  run_ = run;
  refresh();
}

void RunHeader::send(const QStringList& arguments) {
  const QString& verb = arguments.at(0);
  const QString& run = arguments.at(1);
  const auto settle = [this, verb, run] {
    pending_.remove(run, verb);
    refresh();
    emit settled();
  };
  pending_.insert(run, verb);
  refresh();
  emit sent();

  const Invocation* invocation = Invocation::start(arguments);
  connect(invocation, &Invocation::succeeded, this, [this, verb, settle](const QString& output) {
    settle();
    if (verb == "resume") emit resumed(output);
  });
  connect(invocation, &Invocation::failed, this, [this, verb, run, settle](const Refusal& refusal) {
    settle();
    emit refused(tr("Could not %1 %2. %3").arg(verb, nameOf(run), refusal.text()));
  });
}

QString RunHeader::steeringObstacle(const QStringList& rivals) const {
  if (!run_.status) return tr("Choose a run first.");
  if (isIn(run_, RunState::kQueued)) return tr("The run waits in the queue.");
  if (isIn(run_, RunState::kSuspended)) {
    return rivals.contains("continue") && !isPending("continue") ? QString() : tr("The run is suspended.");
  }
  if (!run_.isLive()) return tr("The run has ended. Resume it to go on.");
  const bool waits = std::ranges::any_of(rivals, [this](const QString& verb) { return isPending(verb); });
  return waits ? tr("The run takes the last command once its step ends.") : QString();
}

QString RunHeader::resumeObstacle() const {
  if (!run_.status) return tr("Choose a run first.");
  if (isPending("resume")) return tr("The run is being resumed.");
  if (run_.isLive()) return tr("The run is still going. Stop it first.");
  return run_.checkpoints.isEmpty() ? tr("The run has no checkpoint to resume from.") : QString();
}

QString RunHeader::progressText() const {
  if (!run_.status) return run_.path;
  const RunStatus& status = *run_.status;
  QStringList parts;
  if (status.steps > 0) {
    parts += tr("Epoch %1 of %2").arg(std::max<qint64>(status.epoch, 1)).arg(status.epochs);
    parts += tr("step %1 of %2").arg(status.step).arg(status.steps);
  }
  if (run_.isLive()) parts += QString::fromStdString(status.activity);
  for (const auto& [verb, doing] : {std::pair("pause", tr("Pausing…")), std::pair("save", tr("Saving…")),
                                    std::pair("stop", tr("Stopping…")), std::pair("resume", tr("Resuming…"))}) {
    if (isPending(verb)) parts += doing;
  }
  return dotted(parts);
}

void RunHeader::refresh() {
  name_->setText(run_.path.isEmpty() ? tr("Runs") : nameOf(run_.path));
  name_->setToolTip(run_.path.isEmpty() ? QString() : plainTip(run_.path));
  state_->setVisible(run_.status.has_value());
  progress_->setText(run_.path.isEmpty() ? tr("No run is selected") : progressText());
  const RunStatus status = run_.status.value_or(RunStatus{});
  state_->setText(run_.status ? stateText(status.state) : QString());
  setStyleProperty(state_, "state", QString::fromStdString(to_string(status.state)));
  bar_->setValue(run_.isLive() && status.steps > 0 ? static_cast<int>(status.step * kBarSteps / status.steps) : 0);

  if (const QString text = isPaused(run_) ? tr("Continue") : tr("Pause"); pause_->text() != text) {
    pause_->setText(text);
    pause_->setIconText(text);
    pause_->setIcon(icon(isPaused(run_) ? "play" : "pause"));
  }
  setAvailable(pause_, steeringObstacle({"pause", "continue", "stop"}));
  setAvailable(save_, steeringObstacle({"save", "stop"}));
  setAvailable(stop_, steeringObstacle({"stop"}));
  setAvailable(resume_, resumeObstacle());
}

}  // namespace trainyard
