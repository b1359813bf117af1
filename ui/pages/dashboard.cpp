#include "ui/pages/dashboard.h"

#include <QSettings>
#include <QSplitter>

#include "ui/charts/chart_grid.h"
#include "ui/models/wording.h"
#include "ui/widgets/details_pane.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"

namespace trainyard {
namespace {

constexpr auto kDetailsHeightKey = "window/detailsHeight";

double peakRate(const Recipe& recipe) {
  const ScheduleSettings& schedule = recipe.schedule;
  return schedule.type == ScheduleType::kPiecewise ? std::ranges::max(schedule.values) : recipe.optimizer.lr;
}

}  // namespace

Dashboard::Dashboard()
    : loss_(new Tile("lossTile", tr("Loss"))),
      accuracy_(new Tile("accuracyTile", tr("Accuracy"))),
      rate_(new Tile("rateTile", tr("Learning rate"))),
      throughput_(new Tile("throughputTile", tr("Tokens per second"))),
      timeLeft_(new Tile("timeLeftTile", tr("Time left"))),
      charts_(new ChartGrid),
      details_(new DetailsPane),
      splitter_(new QSplitter(Qt::Vertical)) {
  setUpSplitter();
  auto* layout = column({makeTiles(), splitter_}, {}, 8);
  layout->setStretch(1, 1);
  setLayout(layout);
}

QLayout* Dashboard::makeTiles() {
  auto* tiles = row({}, {}, kGap);
  for (Tile* tile : {loss_, accuracy_, rate_, throughput_, timeLeft_}) {
    setRole(tile, "card");
    tile->layout()->setContentsMargins(14, 10, 14, 10);
    tiles->addWidget(tile, 1);
  }
  return tiles;
}

void Dashboard::setUpSplitter() {
  splitter_->addWidget(charts_);
  splitter_->addWidget(details_);
  splitter_->setChildrenCollapsible(false);
  splitter_->setHandleWidth(kGap);
  splitter_->setStretchFactor(0, 1);
  connect(details_, &DetailsPane::toggled, this, [this](bool open) {
    const int height = open ? QSettings().value(kDetailsHeightKey, 260).toInt() : details_->maximumHeight();
    splitter_->setSizes({std::max(splitter_->height() - height - kGap, 1), height});
  });
  connect(splitter_, &QSplitter::splitterMoved, this, [this] {
    if (details_->height() < details_->maximumHeight()) QSettings().setValue(kDetailsHeightKey, details_->height());
  });
}

void Dashboard::showRun(const RunSnapshot& run) {
  showFigures(run);
  charts_->showRun(run);
  details_->showRun(run);
}

void Dashboard::showLog() { details_->bringForward(DetailsPane::Tab::kLog); }

void Dashboard::showFigures(const RunSnapshot& run) {
  const auto validation = [&run](const QString& figure) {
    return run.validationLoss.isEmpty() ? tr("training") : tr("validation %1").arg(figure);
  };
  loss_->setFigure(lossText(run.loss.last()), validation(lossText(run.validationLoss.last())));
  accuracy_->setFigure(percentText(run.accuracy.last()),
                       run.wordErrorRate ? tr("validation WER %1").arg(percentText(run.wordErrorRate))
                                         : validation(percentText(run.validationAccuracy.last())));
  rate_->setFigure(rateText(run.rate.last()), run.status ? tr("peak %1").arg(rateText(peakRate(run.recipe))) : "");
  throughput_->setTitle(run.throughputTitle());
  throughput_->setFigure(countText(run.throughput.last()), tr("%1 so far").arg(countText(run.tokens)));
  const bool finished = run.status && run.status->state == RunState::kFinished;
  timeLeft_->setFigure(finished ? tr("Done") : durationText(run.secondsLeft()),
                       tr("trained for %1").arg(durationText(run.seconds)));
}

}  // namespace trainyard
