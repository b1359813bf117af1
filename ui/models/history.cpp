#include "ui/models/history.h"

#include <algorithm>
#include <cmath>

namespace trainyard {
namespace {

/// The file has null for a value that is not finite, and for the loss of a step that was left out.
float plotted(std::optional<double> value, bool skipped = false) {
  if (!value || (skipped && std::isnan(*value))) return Series::kMissing;
  return std::isfinite(*value) ? static_cast<float>(*value) : std::numeric_limits<float>::infinity();
}

/// Whether the last loss tops the highest of those just before it by a quarter, and by more than they vary.
bool endsInSpike(const QList<float>& losses) {
  constexpr qsizetype kFewestBefore = 8;
  constexpr qsizetype kMostBefore = 50;
  const float last = losses.last();
  if (losses.size() <= kFewestBefore || !std::isfinite(last)) return false;
  float low = std::numeric_limits<float>::infinity();
  float high = -low;
  for (qsizetype row = losses.size() - 2; row >= std::max<qsizetype>(losses.size() - 1 - kMostBefore, 0); --row) {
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

void Columns::append(const MetricsRow& row, double tokens, double seconds) {
  const std::array places = {static_cast<double>(row.step), tokens, seconds};
  const bool isTimed = row.split == Split::kTrain && row.seconds > 0 && row.tokens > 0;
  const std::array values = {plotted(row.loss, row.skipped),
                             std::isnan(row.loss) ? Series::kMissing : plotted(row.accuracy),
                             plotted(row.wer),
                             plotted(row.lr, row.skipped),
                             plotted(row.grad_norm, row.skipped),
                             isTimed ? plotted(static_cast<double>(row.tokens) / row.seconds) : Series::kMissing,
                             row.split == Split::kTrain ? plotted(row.peak_bytes) : Series::kMissing};
  for (std::size_t i = 0; i < axes_.size(); ++i) axes_[i].append(places[i]);
  for (std::size_t i = 0; i < measures_.size(); ++i) measures_[i].append(values[i]);
}

void Columns::dropFrom(double step) {
  if (end(Axis::kStep) < step) return;
  const qsizetype kept = std::ranges::lower_bound(along(Axis::kStep), step) - along(Axis::kStep).begin();
  for (QList<double>& places : axes_) places.resize(kept);
  for (Series& series : measures_) series.keepFirst(kept);
}

void Columns::summarise() {
  for (Series& series : measures_) series.summarise();
}

void History::add(const MetricsRow& row) {
  const auto step = static_cast<double>(row.step);
  validation.dropFrom(step);
  if (row.split == Split::kValidation) {
    validation.append(row, placeOf(step, Axis::kTokens), placeOf(step, Axis::kTime));
    return;
  }
  train.dropFrom(step);
  dropSteps(skipped, step);
  dropSteps(spikes, step);
  train.append(row, train.end(Axis::kTokens) + static_cast<double>(std::max<std::int64_t>(row.tokens, 0)),
               train.end(Axis::kTime) + (row.seconds > 0 ? row.seconds : 0));
  if (row.skipped) skipped.append(step);
  if (endsInSpike(train.of(Measure::kLoss).values())) spikes.append(step);
}

void History::summarise() {
  train.summarise();
  validation.summarise();
}

double History::placeOf(double step, Axis axis) const {
  if (axis == Axis::kStep) return step;
  const QList<double>& steps = train.along(Axis::kStep);
  const qsizetype done = std::ranges::upper_bound(steps, step) - steps.begin();
  return done == 0 ? 0 : train.along(axis)[done - 1];
}

std::optional<std::int64_t> History::stepNear(double x, Axis axis, double reach) const {
  const auto place = [&](double step) { return placeOf(step, axis); };
  const auto spike = std::ranges::lower_bound(spikes, x - reach, {}, place);
  if (spike != spikes.end() && place(*spike) <= x + reach) return static_cast<std::int64_t>(*spike);
  if (const auto row = nearest(validation.along(axis), x); row && std::abs(validation.along(axis)[*row] - x) <= reach) {
    return static_cast<std::int64_t>(validation.along(Axis::kStep)[*row]);
  }
  const std::optional<qsizetype> row = nearest(train.along(axis), x);
  return row ? std::optional(static_cast<std::int64_t>(train.along(Axis::kStep)[*row])) : std::nullopt;
}

}  // namespace trainyard
