#include "ui/models/history.h"

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

/// The file has null both for a non-finite value and for a value that a skipped step did not compute.
float plotted(double value, bool skipped) {
  if (skipped && std::isnan(value)) return Series::kMissing;
  return std::isfinite(value) ? static_cast<float>(value) : std::numeric_limits<float>::infinity();
}

/// Whether the last loss exceeds the recent maximum by 25%, and by more than the recent losses vary.
bool endsInSpike(const QList<float>& losses) {
  constexpr qsizetype kMinWindow = 8;
  constexpr qsizetype kMaxWindow = 50;
  const float last = losses.last();
  if (losses.size() <= kMinWindow || !std::isfinite(last)) return false;
  float low = std::numeric_limits<float>::infinity();
  float high = -low;
  for (qsizetype row = losses.size() - 2; row >= std::max<qsizetype>(losses.size() - 1 - kMaxWindow, 0); --row) {
    if (!std::isfinite(losses[row])) continue;
    if (last <= 1.25F * losses[row]) return false;
    low = std::min(low, losses[row]);
    high = std::max(high, losses[row]);
  }
  return low <= high && last - high > high - low;
}

void dropSteps(QList<double>& steps, double from) {
  while (!steps.isEmpty() && steps.constLast() >= from) steps.removeLast();
}

}  // namespace

const Series& MetricColumns::of(std::string_view metric) const {
  static const Series kEmpty;
  const qsizetype index = std::ranges::find(names_, metric) - names_.begin();
  return index < series_.size() ? series_[index] : kEmpty;
}

float MetricColumns::at(std::string_view metric, double step) const {
  const std::optional<qsizetype> row = nearest(along(Axis::kStep), step);
  return row && along(Axis::kStep)[*row] == step ? of(metric).at(*row) : Series::kMissing;
}

void MetricColumns::append(const MetricsRow& row, double tokens, double seconds) {
  const std::array xs = {static_cast<double>(row.step), tokens, seconds};
  for (std::size_t i = 0; i < axes_.size(); ++i) axes_[i].append(xs[i]);

  setLast(metric_names::kLoss, plotted(row.loss, row.skipped));
  for (const auto& [name, value] : row.values) {
    // Without a valid loss, measures of quality such as the accuracy mean nothing.
    if (std::isnan(row.loss) && !metric_info(name).is_diagnostic) continue;
    setLast(name, plotted(value, row.skipped));
  }
  if (row.split == Split::kTrain && row.seconds > 0 && row.tokens > 0) {
    setLast(metric_names::kThroughput, plotted(static_cast<double>(row.tokens) / row.seconds, false));
  }
  for (Series& series : series_) series.padTo(size());
}

void MetricColumns::setLast(std::string_view metric, float value) {
  const qsizetype index = std::ranges::find(std::as_const(names_), metric) - names_.cbegin();
  if (index == names_.size()) {
    names_.emplace_back(metric);
    series_.emplace_back().padTo(size() - 1);
  }
  if (Series& series = series_[index]; series.size() < size()) series.append(value);
}

void MetricColumns::dropFrom(double step) {
  if (end(Axis::kStep) < step) return;
  const qsizetype kept = std::ranges::lower_bound(along(Axis::kStep), step) - along(Axis::kStep).begin();
  for (QList<double>& xs : axes_) xs.resize(kept);
  for (Series& series : series_) series.keepFirst(kept);
}

void MetricColumns::dropMetric(std::string_view metric) {
  const qsizetype index = std::ranges::find(std::as_const(names_), metric) - names_.cbegin();
  if (index == names_.size()) return;
  names_.removeAt(index);
  series_.removeAt(index);
}

void MetricColumns::summarize() {
  for (Series& series : series_) series.summarize();
}

void History::add(const MetricsRow& row) {
  const auto step = static_cast<double>(row.step);
  const bool isValidation = row.split == Split::kValidation;
  validation.dropFrom(step);
  // A validation follows its own step, which stays. One at step 0 means that the run has started again.
  const double firstStale = isValidation ? step + 1 : step;
  train.dropFrom(firstStale);
  dropSteps(skipped, firstStale);
  dropSteps(spikes, firstStale);
  if (isValidation) {
    validation.append(row, xAtStep(step, Axis::kTokens), xAtStep(step, Axis::kTime));
    return;
  }
  train.append(row, train.end(Axis::kTokens) + static_cast<double>(std::max<std::int64_t>(row.tokens, 0)),
               train.end(Axis::kTime) + (row.seconds > 0 ? row.seconds : 0));
  if (row.skipped) skipped.append(step);
  if (endsInSpike(train.of(metric_names::kLoss).values())) spikes.append(step);
}

void History::summarize() {
  train.summarize();
  validation.summarize();
}

float History::valueAt(std::string_view metric, double step) const {
  const float trained = train.at(metric, step);
  return std::isnan(trained) ? validation.at(metric, step) : trained;
}

double History::xAtStep(double step, Axis axis) const {
  if (axis == Axis::kStep) return step;
  const QList<double>& steps = train.along(Axis::kStep);
  const qsizetype done = std::ranges::upper_bound(steps, step) - steps.begin();
  return done == 0 ? 0 : train.along(axis)[done - 1];
}

std::optional<std::int64_t> History::stepNear(double x, Axis axis, double reach) const {
  const auto place = [&](double step) { return xAtStep(step, axis); };
  const auto spike = std::ranges::lower_bound(spikes, x - reach, {}, place);
  if (spike != spikes.end() && place(*spike) <= x + reach) return static_cast<std::int64_t>(*spike);
  const auto distance = [&](const MetricColumns& rows) {
    const std::optional<qsizetype> row = nearest(rows.along(axis), x);
    return row ? std::abs(rows.along(axis)[*row] - x) : std::numeric_limits<double>::infinity();
  };
  const MetricColumns& rows = distance(validation) <= std::max(reach, distance(train)) ? validation : train;
  const std::optional<qsizetype> row = nearest(rows.along(axis), x);
  return row ? std::optional(static_cast<std::int64_t>(rows.along(Axis::kStep)[*row])) : std::nullopt;
}

}  // namespace trainyard
