#include "ui/pages/dashboard.h"

#include <QSplitter>

#include "ui/charts/chart_grid.h"
#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/widgets/details_pane.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"

namespace trainyard {
namespace {

constexpr auto kDetailsHeightKey = "window/detailsHeight";

double peakLr(const Recipe& recipe) {
  const ScheduleSettings& schedule = recipe.schedule;
  return schedule.type == ScheduleType::kPiecewise ? std::ranges::max(schedule.values) : recipe.optimizer.lr;
}

}  // namespace

Dashboard::Dashboard()
    : loss_(new Tile("lossTile", tr("Loss"))),
      accuracy_(new Tile("accuracyTile", {})),
      lr_(new Tile("lrTile", tr("Learning rate"))),
      throughput_(new Tile("throughputTile", {})),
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
  for (Tile* tile : {loss_, accuracy_, lr_, throughput_, timeLeft_}) {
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

void Dashboard::showRuns(const QList<RunSnapshot>& runs, const QList<RunCurves>& curves) {
  showSummary(runs.first());
  charts_->showRuns(runs.first(), curves);
  details_->showRuns(runs);
}

void Dashboard::showLog() { details_->selectTab(DetailsPane::Tab::kLog); }

void Dashboard::showSummary(const RunSnapshot& run) {
  using metric_names::kAccuracy, metric_names::kLoss, metric_names::kLr, metric_names::kThroughput, metric_names::kWer;
  const MetricColumns& train = run.history.train;
  const MetricColumns& validation = run.history.validation;
  const auto validated = [&](const QString& value) {
    return validation.size() == 0 ? tr("training") : tr("validation %1").arg(value);
  };
  const std::optional<double> wer = validation.of(kWer).last();
  loss_->setValue(lossText(train.of(kLoss).last()), validated(lossText(validation.of(kLoss).last())));
  accuracy_->setTitle(capitalized(run.traits().accuracy_name));
  accuracy_->setValue(
      percentText(train.of(kAccuracy).last()),
      wer ? tr("validation WER %1").arg(percentText(wer)) : validated(percentText(validation.of(kAccuracy).last())));
  lr_->setValue(scientificText(train.of(kLr).last()),
                run.recipe.output.empty() ? "" : tr("peak %1").arg(scientificText(peakLr(run.recipe))));
  throughput_->setTitle(throughputTitle(run.traits()));
  throughput_->setValue(countText(train.of(kThroughput).last()),
                        tr("%1 so far").arg(countText(train.end(Axis::kTokens))));
  timeLeft_->setValue(run.isIn(RunState::kFinished) ? tr("Done") : durationText(run.secondsLeft()),
                      tr("trained for %1").arg(durationText(train.end(Axis::kTime))));
}

}  // namespace trainyard
