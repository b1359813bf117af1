#include "ui/pages/try_page.h"

#include <QComboBox>
#include <QEvent>
#include <QStackedWidget>

#include "ui/models/checkpoint_rows.h"
#include "ui/models/format.h"
#include "ui/pages/chat_view.h"
#include "ui/pages/file_view.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

enum Device : std::uint8_t { kAutomaticChoice, kGpu, kCpu };

}  // namespace

TryPage::TryPage()
    : banner_(new Banner("tryNote")), checkpoint_(comboBox()), device_(comboBox()), views_(new QStackedWidget) {
  views_->addWidget(emptyView("try", tr("Nothing to try yet"),
                              tr("A run can be tried once it has a checkpoint. Save now makes one at once.")));
  auto* panel = column({makeHeading(), views_}, {1, 0, 1, 1}, 0);
  panel->setStretch(1, 1);
  auto* layout = column({banner_, frame("panel", panel)}, {}, kGap);
  layout->setStretch(1, 1);
  setLayout(layout);

  connect(checkpoint_, &QComboBox::activated, this, [this] { choose(checkpoint_->currentData().toLongLong()); });
  connect(device_, &QComboBox::activated, this, [this] {
    showDevice();
    if (chat_ != nullptr) chat_->unload();
  });
}

QLayout* TryPage::makeHeading() {
  checkpoint_->setObjectName("tryCheckpoint");
  checkpoint_->setAccessibleName(tr("Checkpoint"));
  checkpoint_->setPlaceholderText(tr("No checkpoint"));
  checkpoint_->setFixedWidth(280);
  device_->setObjectName("tryDevice");
  device_->setAccessibleName(tr("Device"));
  device_->addItems({tr("Automatic device"), tr("On a GPU, if any"), tr("On the CPU")});
  device_->setToolTip(tr("Automatic stays off the GPUs while this run trains, which may need all their memory."));
  device_->setFixedWidth(170);
  heading_ = row({label(tr("Try"), "heading"), kStretch, checkpoint_, device_}, {13, kGap, kGap, kGap});
  return heading_;
}

void TryPage::makeViews() {
  if (chat_ != nullptr) return;
  views_->addWidget(chat_ = new ChatView);
  views_->addWidget(files_ = new FileView);
  heading_->addWidget(chooseFile_ = button(files_->chooseAction(), "primary"));
  const auto stay = [this] {
    chosen_ = trial_.step;
    banner_->hide();
  };
  connect(chat_, &ChatView::asked, this, stay);
  connect(files_, &FileView::asked, this, stay);
  window()->installEventFilter(this);
  showDevice();
  showCheckpoints();
}

void TryPage::showEvent(QShowEvent*) { makeViews(); }

bool TryPage::eventFilter(QObject* watched, QEvent* event) {
  // The application may outlast its window, for an export. A window that is minimised hides spontaneously.
  if (event->type() == QEvent::Hide && !event->spontaneous()) {
    chat_->unload();
    files_->cancel();
  }
  return QWidget::eventFilter(watched, event);
}

void TryPage::showRun(const RunSnapshot& run) {
  if (std::exchange(isLive_, run.isLive()) != run.isLive()) showDevice();
  const bool isOther = run.path != run_;
  if (!isOther && run.recipe.task == task_ && sameCheckpoints(run.checkpoints, checkpoints_)) return;
  if (isOther) {
    chosen_.reset();
    banner_->hide();
  }
  run_ = run.path;
  task_ = run.recipe.task;
  checkpoints_ = run.checkpoints;
  const Checkpoint* result = resultOf(checkpoints_, run.recipe.train.early_stopping);
  resultStep_ = result == nullptr ? -1 : result->position.step;
  showCheckpoints();
}

void TryPage::choose(std::int64_t step) {
  chosen_ = step;
  showCheckpoints();
}

void TryPage::tryFile(const QString& path) {
  makeViews();
  if (trial_.run.isEmpty()) {
    banner_->showNote(tr("To try %1, choose a speech or image run that has a checkpoint.").arg(nameOf(path)));
  } else if (!takesFiles()) {
    banner_->showNote(tr("This run reads text. To try %1, choose a speech or image run.").arg(nameOf(path)));
  } else {
    files_->tryFile(path);
  }
}

void TryPage::showCheckpoints() {
  if (chat_ == nullptr) return;
  checkpoint_->clear();
  const Checkpoint* best = bestOf(checkpoints_);
  for (const Checkpoint& checkpoint : std::as_const(checkpoints_)) {
    const qint64 step = checkpoint.position.step;
    checkpoint_->insertItem(0,
                            dotted({checkpointName(checkpoint), checkpoint.ends_epoch ? tr("step %1").arg(step) : "",
                                    &checkpoint == best ? tr("best") : ""}),
                            step);
  }
  // A run removes old checkpoints as it goes, but a model that is loaded still answers.
  if (chosen_ == trial_.step && trial_.run == run_ && checkpointAt(checkpoints_, trial_.step) == nullptr) {
    checkpoint_->addItem(dotted({trial_.name, tr("no longer on the disk")}), static_cast<qint64>(trial_.step));
  }
  checkpoint_->setCurrentIndex(std::max(checkpoint_->findData(static_cast<qint64>(chosen_.value_or(resultStep_))), 0));
  showTrial();
}

void TryPage::showTrial() {
  const bool any = checkpoint_->count() > 0;
  Trial trial;
  if (any) {
    const std::int64_t step = checkpoint_->currentData().toLongLong();
    const Checkpoint* checkpoint = checkpointAt(checkpoints_, step);
    trial = {run_, task_, step, checkpoint == nullptr ? trial_.name : checkpointName(*checkpoint)};
  }
  checkpoint_->setEnabled(any);
  chooseFile_->setVisible(any && takesFiles());
  QWidget* view = takesFiles() ? static_cast<QWidget*>(files_) : chat_;
  views_->setCurrentWidget(any ? view : views_->widget(0));
  if (std::exchange(trial_, trial) == trial) return;
  chat_->setTrial(trial);
  files_->setTrial(trial);
}

void TryPage::showDevice() {
  if (chat_ == nullptr) return;
  const bool onCpu = device_->currentIndex() == kCpu || (device_->currentIndex() == kAutomaticChoice && isLive_);
  chat_->setOnCpu(onCpu);
  files_->setOnCpu(onCpu);
}

}  // namespace trainyard
