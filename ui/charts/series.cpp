#include "ui/charts/series.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace trainyard {
namespace {

qsizetype firstAtOrAfter(const Series& series, double step) {
  return std::ranges::lower_bound(series.steps, step) - series.steps.begin();
}

void appendExtremes(const Series& series, qsizetype begin, qsizetype end, Series& result) {
  qsizetype low = -1;
  qsizetype high = -1;
  qsizetype broken = -1;
  for (qsizetype i = begin; i < end; ++i) {
    const double value = series.values[i];
    if (!std::isfinite(value)) {
      if (broken < 0) broken = i;
      continue;
    }
    if (low < 0 || value < series.values[low]) low = i;
    if (high < 0 || value > series.values[high]) high = i;
  }
  std::array kept = {low, high, broken};
  std::ranges::sort(kept);
  qsizetype previous = -1;
  for (const qsizetype i : kept) {
    if (i != previous) result.append(series.steps[i], series.values[i]);
    previous = i;
  }
}

}  // namespace

void Series::append(double step, double value) {
  steps.append(step);
  values.append(value);
}

void Series::keepFirst(qsizetype count) {
  if (count >= size()) return;
  steps.resize(count);
  values.resize(count);
}

std::optional<double> Series::last() const { return isEmpty() ? std::nullopt : std::optional(values.last()); }

std::optional<qsizetype> Series::nearest(double step) const {
  if (isEmpty()) return std::nullopt;
  const qsizetype after = std::min(firstAtOrAfter(*this, step), size() - 1);
  return after > 0 && step - steps[after - 1] < steps[after] - step ? after - 1 : after;
}

Series smoothed(const Series& series, double weight) {
  Series result = series;
  if (weight <= 0) return result;
  double sum = 0;
  double mass = 0;
  for (double& value : result.values) {
    if (!std::isfinite(value)) continue;
    sum = (sum * weight) + value;
    mass = (mass * weight) + 1;
    value = sum / mass;
  }
  return result;
}

Series decimated(const Series& series, double from, double to, int columns) {
  const double width = (to - from) / std::max(columns, 1);
  const qsizetype first = firstAtOrAfter(series, from);
  const qsizetype last = std::min(firstAtOrAfter(series, to), series.size() - 1);
  Series result;
  if (first > 0) appendExtremes(series, first - 1, first, result);
  for (qsizetype begin = first; begin < last;) {
    const qsizetype end = std::clamp(firstAtOrAfter(series, series.steps[begin] + width), begin + 1, last);
    appendExtremes(series, begin, end, result);
    begin = end;
  }
  if (last >= first) appendExtremes(series, last, last + 1, result);
  return result;
}

}  // namespace trainyard
