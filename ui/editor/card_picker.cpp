#include "ui/editor/card_picker.h"

#include <QAction>
#include <QGridLayout>

#include "base/system.h"
#include "plan/device_choice.h"
#include "ui/models/background.h"
#include "ui/models/recipe_draft.h"
#include "ui/models/wording.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kColumns = 2;

}  // namespace

CardPicker::CardPicker(RecipeDraft* draft)
    : draft_(draft), grid_(new QGridLayout), remark_(paragraph(tr("Looking for cards…"), "caption")) {
  remark_->setObjectName("cardsRemark");
  grid_->setSpacing(6);
  grid_->setColumnStretch(kColumns, 1);
  setLayout(formRow(tr("Train on"), column({grid_, remark_}, {}, 3)));
  connect(draft, &RecipeDraft::changed, this, &CardPicker::refresh);
}

void CardPicker::detect() {
  const auto look = [this]() -> Continuation {
    return [this, hardware = Hardware::detect(), cores = usable_cores()] { showHardware(hardware, cores); };
  };
  inBackground(this, look, [this](const QString& message) { remark_->setText(message); });
}

void CardPicker::showHardware(const Hardware& hardware, int cores) {
  defaultCards_ = default_gpus(hardware);
  for (const Gpu& card : hardware.gpus) {
    const QString number = QString::number(cards_.size());
    cards_.append(addSwitch("card " + number, dotted({tr("GPU %1").arg(number), bytesText(card.bytes)})));
    const std::optional<Obstacle> obstacle = gpu_obstacle(hardware, cards_.size() - 1);
    cards_.last()->setToolTip(plainTip(QString::fromStdString(obstacle ? obstacle->cause : card.name)));
    connect(cards_.last(), &QAction::triggered, this, &CardPicker::pickCards);
  }
  const QString size = dotted({cores == 1 ? tr("1 core") : tr("%1 cores").arg(cores), bytesText(hardware.host_bytes)});
  processor_ = addSwitch("processor", cards_.isEmpty() ? dotted({tr("Processor"), size}) : tr("Processor"));
  processor_->setToolTip(size);
  connect(processor_, &QAction::triggered, this, [this] {
    if (draft_->recipe().parallel.device != DeviceType::kCpu) {
      QList<std::pair<QString, QString>> changes = {{"parallel.device", "cpu"}};
      if (!draft_->recipe().parallel.devices.empty()) changes.emplaceBack("parallel.devices", "all");
      draft_->editAll(changes);
    }
    refresh();
  });
  remark_->setText(tr("%1 The ranks share the cores.").arg(QString::fromStdString(hardware.why_no_gpus)));
  remark_->setVisible(cards_.isEmpty());
  refresh();
}

QAction* CardPicker::addSwitch(const QString& name, const QString& text) {
  QAction* action = command(this, name, text);
  action->setCheckable(true);
  QToolButton* chip = button(action, "chip");
  chip->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
  const int place = grid_->count();
  grid_->addWidget(chip, place / kColumns, place % kColumns);
  return action;
}

void CardPicker::pickCards() {
  QStringList numbers;
  std::vector<std::int64_t> picked;
  for (qsizetype i = 0; i < cards_.size(); ++i) {
    if (!cards_[i]->isChecked()) continue;
    numbers.append(QString::number(i));
    picked.push_back(i);
  }
  if (!numbers.isEmpty()) {
    const ParallelSettings& parallel = draft_->recipe().parallel;
    QList<std::pair<QString, QString>> changes = {
        {"parallel.devices", picked == defaultCards_ ? "all" : numbers.join(',')}};
    if (parallel.device == DeviceType::kCpu) changes.emplaceBack("parallel.device", "cuda");
    if (parallel.ranks) changes.emplaceBack("parallel.ranks", "auto");
    draft_->editAll(changes);
  }
  refresh();
}

void CardPicker::refresh() {
  if (processor_ == nullptr) return;
  const ParallelSettings& parallel = draft_->recipe().parallel;
  const bool onCards = parallel.device == DeviceType::kCuda ||
                       (parallel.device == DeviceType::kAuto && !(cards_.isEmpty() && parallel.devices.empty()));
  processor_->setChecked(!onCards);
  const std::vector<std::int64_t>& listed = parallel.devices.empty() ? defaultCards_ : parallel.devices;
  for (qsizetype i = 0; i < cards_.size(); ++i) {
    // Ranks take the cards in order, so fewer ranks leave the last ones idle.
    const auto place = std::ranges::find(listed, i) - listed.begin();
    const bool isListed = place < std::ssize(listed);
    cards_[i]->setChecked(onCards && isListed && place < parallel.ranks.value_or(place + 1));
  }
}

}  // namespace trainyard
