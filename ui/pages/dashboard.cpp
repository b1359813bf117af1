#include "ui/pages/dashboard.h"

#include <QSplitter>

#include "ui/charts/chart_grid.h"
#include "ui/models/format.h"
#include "ui/support/preferences.h"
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
      accuracy_(new Tile("accuracyTile", tr("Token accuracy"))),
      rate_(new Tile("rateTile", tr("Learning rate"))),
      throughput_(new Tile("throughputTile", tr("Tokens per second"))),
      timeLeft_(new Tile("timeLeftTile", tr("Time left"))),
      charts_(new ChartGrid),
      details_(new DetailsPane),
      splitter_(new QSplitter(Qt::Vertical)) {
  setUpSplitter();
  connect(charts_, &ChartGrid::stepPicked, details_, &DetailsPane::showSamples);
  auto* layout = column({makeTiles(), splitter_}, {}, 10);
  layout->setStretch(1, 1);
  setLayout(layout);
}

QLayout* Dashboard::makeTiles() {
  auto* tiles = row({}, {}, 10);
  for (Tile* tile : {loss_, accuracy_, rate_, throughput_, timeLeft_}) {
    setRole(tile, "panel");
    tile->layout()->setContentsMargins(13, 8, 13, 8);
    tiles->addWidget(tile, 1);
  }
  return tiles;
}

void Dashboard::setUpSplitter() {
  splitter_->addWidget(charts_);
  splitter_->addWidget(details_);
  splitter_->setChildrenCollapsible(false);
  splitter_->setHandleWidth(10);
  splitter_->setStretchFactor(0, 1);
  connect(details_, &DetailsPane::toggled, this, &Dashboard::placeSplitter);
  connect(splitter_, &QSplitter::splitterMoved, this, [this] {
    if (details_->isOpen()) setPreference(kDetailsHeightKey, details_->height());
  });
}

void Dashboard::placeSplitter() {
  const int height = details_->isOpen() ? preference(kDetailsHeightKey, 210).toInt() : details_->maximumHeight();
  splitter_->setSizes({std::max(splitter_->height() - height - splitter_->handleWidth(), 1), height});
}

void Dashboard::showRuns(const QList<RunSnapshot>& runs, const QList<Curves>& curves) {
  showFigures(runs.first());
  charts_->showRuns(runs.first(), curves);
  details_->showRuns(runs);
}

void Dashboard::showLog() { details_->bringForward(DetailsPane::Tab::kLog); }

void Dashboard::showFigures(const RunSnapshot& run) {
  using enum Measure;
  const Columns& train = run.history.train;
  const Columns& validation = run.history.validation;
  const auto validated = [&](const QString& figure) {
    return validation.size() == 0 ? tr("training") : tr("validation %1").arg(figure);
  };
  const std::optional<double> wordErrors = validation.of(kWordErrors).last();
  loss_->setFigure(lossText(train.of(kLoss).last()), validated(lossText(validation.of(kLoss).last())));
  accuracy_->setTitle(run.accuracyTitle());
  accuracy_->setFigure(percentText(train.of(kAccuracy).last()),
                       wordErrors ? tr("validation WER %1").arg(percentText(wordErrors))
                                  : validated(percentText(validation.of(kAccuracy).last())));
  rate_->setFigure(rateText(train.of(kRate).last()),
                   run.recipe.output.empty() ? "" : tr("peak %1").arg(rateText(peakRate(run.recipe))));
  throughput_->setTitle(run.throughputTitle());
  throughput_->setFigure(countText(train.of(kThroughput).last()),
                         tr("%1 so far").arg(countText(train.end(Axis::kTokens))));
  timeLeft_->setFigure(run.isIn(RunState::kFinished) ? tr("Done") : durationText(run.secondsLeft()),
                       tr("trained for %1").arg(durationText(train.end(Axis::kTime))));
}

}  // namespace trainyard
