#include "ui/pages/dashboard.h"

#include <QSplitter>
#include <cmath>
#include <numeric>
#include <ranges>

#include "ui/charts/chart_grid.h"
#include "ui/charts/chart_style.h"
#include "ui/models/task_metrics.h"
#include "ui/support/format.h"
#include "ui/support/preferences.h"
#include "ui/widgets/details_pane.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/tile.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr auto kDetailsHeightKey = "window/detailsHeight";

/// Below this width the learning rate is left to its chart.
constexpr int kWidthForLr = 820;

/// The metric of the second figure.
std::string scoreMetric(const RunSnapshot& run) {
  for (const std::string& scorer : run.recipe.eval.scorers) {
    if (run.history.train.size() == 0 || run.history.validation.of(scorer).size() > 0) return scorer;
  }
  const bool hasWer = run.history.validation.of(metric_names::kWer).size() > 0;
  return hasWer ? metric_names::kWer : leadingMetrics(run.recipe).at(1);
}

/// Shows the latest validation, and how it differs from the first.
void showValidation(Tile& tile, const ChartStyle& style, const MetricColumns& validation) {
  const QList<float>& values = validation.of(style.metric).values();
  const auto isMeasured = [](float value) { return !std::isnan(value); };
  const auto first = std::ranges::find_if(values, isMeasured);
  if (first == values.end()) {
    tile.setValue(style.valueText(qQNaN()), Dashboard::tr("not validated yet"));
    return;
  }
  const auto last = std::prev(std::ranges::find_if(std::views::reverse(values), isMeasured).base());
  const QString step = QString::number(validation.along(Axis::kStep)[first - values.begin()], 'f', 0);
  const double change = static_cast<double>(*last) - *first;
  if (!std::isfinite(change) || first == last) {
    const QString at = QString::number(validation.along(Axis::kStep)[last - values.begin()], 'f', 0);
    tile.setValue(style.valueText(*last),
                  at == "0" ? Dashboard::tr("before training") : Dashboard::tr("at step %1").arg(at));
    return;
  }
  const double gain = change * metric_direction(style.metric);
  tile.setValue(style.valueText(*last),
                Dashboard::tr("%1 since step %2").arg(fromView(format_difference(style.metric, change)), step),
                gain > 0   ? "better"
                : gain < 0 ? "worse"
                           : "caption");
}

/// Without validation, shows the mean of the last steps, since one batch is mostly noise.
void showTraining(Tile& tile, const ChartStyle& style, const MetricColumns& train) {
  constexpr qsizetype kSteps = 10;
  const QList<float>& values = train.of(style.metric).values();
  QList<float> recent = values.last(std::min(values.size(), kSteps));
  recent.removeIf([](float value) { return std::isnan(value); });
  const double mean = std::reduce(recent.begin(), recent.end(), 0.0) / static_cast<double>(recent.size());
  tile.setValue(style.valueText(mean), Dashboard::tr("recent training steps"));
}

/// Returns whether the figure is a validation's.
bool showMetric(Tile& tile, const std::string& metric, const RunSnapshot& run) {
  const History& history = run.history;
  const bool validates =
      metric != metric_names::kTiedGroups && (history.validation.size() > 0 || history.train.size() == 0);
  const ChartStyle style = chartStyleOf(metric, run.traits());
  validates ? showValidation(tile, style, history.validation) : showTraining(tile, style, history.train);
  tile.setTitle(style.title);
  tile.setToolTip(validates ? Dashboard::tr("Measured on the validation rows") : QString());
  return validates;
}

}  // namespace

Dashboard::Dashboard()
    : lead_(new Tile("leadTile", {})),
      score_(new Tile("scoreTile", {})),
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
  for (Tile* tile : {lead_, score_, lr_, throughput_, timeLeft_}) {
    setRole(tile, "panel");
    tile->layout()->setContentsMargins(12, 8, 8, 8);
    tiles->addWidget(tile, tile == lead_ || tile == score_ ? 5 : 4);
  }
  return tiles;
}

void Dashboard::setUpSplitter() {
  splitter_->addWidget(charts_);
  splitter_->addWidget(details_);
  splitter_->setChildrenCollapsible(false);
  splitter_->setCollapsible(0, true);
  splitter_->setHandleWidth(10);
  splitter_->setStretchFactor(0, 1);
  connect(details_, &DetailsPane::toggled, this, &Dashboard::placeSplitter);
  connect(splitter_, &QSplitter::splitterMoved, this, [this] {
    if (details_->isOpen() && splitter_->sizes().first() > 0) setPreference(kDetailsHeightKey, details_->height());
  });
}

void Dashboard::placeSplitter() {
  const int room = splitter_->height() - splitter_->handleWidth();
  const int wanted = details_->isOpen() ? preference(kDetailsHeightKey, room / 2).toInt() : details_->maximumHeight();
  // Under a long banner, there may be room for only one of the two.
  const bool isCramped = details_->isOpen() && room < charts_->minimumHeight() + details_->minimumSizeHint().height();
  const int charts = isCramped ? 0 : std::max(room - wanted, charts_->minimumHeight());
  splitter_->setSizes({charts, std::max(room - charts, 1)});
}

void Dashboard::resizeEvent(QResizeEvent*) {
  lr_->setHidden(width() < kWidthForLr);
  placeSplitter();
}

void Dashboard::showRuns(const QList<RunSnapshot>& runs, const QList<RunCurves>& curves) {
  showSummary(runs.first());
  charts_->showRuns(runs.first(), curves);
  details_->showRuns(runs);
}

void Dashboard::showLog() { details_->selectTab(DetailsPane::Tab::kLog); }

void Dashboard::showGroups() { details_->selectTab(DetailsPane::Tab::kSamples); }

void Dashboard::showSummary(const RunSnapshot& run) {
  using metric_names::kLr, metric_names::kThroughput;
  const MetricColumns& train = run.history.train;
  const std::string lead = leadingMetrics(run.recipe).front();
  const bool validates = showMetric(*lead_, lead, run);
  if (lead == metric_names::kLoss || lead == metric_names::kReward) {
    lead_->setTitle((validates ? tr("Validation %1") : tr("Training %1")).arg(lead_->title().toLower()));
  }
  showMetric(*score_, scoreMetric(run), run);
  const std::optional<double> peak = train.of(kLr).highest();
  lr_->setValue(scientificText(train.of(kLr).last()), peak ? tr("peak %1").arg(scientificText(peak)) : QString());
  throughput_->setTitle(throughputTitle(run.traits()));
  throughput_->setValue(countText(train.of(kThroughput).last()),
                        tr("%1 so far").arg(countText(train.end(Axis::kTokens))));
  timeLeft_->setValue(run.isIn(RunState::kFinished) ? tr("Done") : durationText(run.secondsLeft()),
                      tr("trained %1").arg(durationText(train.end(Axis::kTime))));
}

}  // namespace trainyard
