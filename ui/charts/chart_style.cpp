#include "ui/charts/chart_style.h"

#include <QObject>
#include <algorithm>
#include <cmath>

#include "metrics/metrics.h"
#include "ui/charts/ticks.h"
#include "ui/support/format.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

QString shortNumber(double value) { return QString::number(value, 'g', 5).replace("e-0", "e-"); }

QString shortPercent(double fraction) { return shortNumber(fraction * 100) + "%"; }

QString shortScientific(double value) { return scientificText(value).replace(".00e", "e").replace("0e", "e"); }

QString memoryText(double bytes) { return std::isfinite(bytes) ? bytesText(qRound64(bytes)) : countText({}); }

QString shortMemory(double bytes) { return bytes == 0 ? "0" : memoryText(bytes).replace(".0 ", " ").remove(' '); }

void setFormat(ChartStyle& style, MetricFormat format) {
  switch (format) {
    case MetricFormat::kNumber:
      style.valueText = lossText;
      style.tickText = shortNumber;
      break;
    case MetricFormat::kPercent:
      style.valueText = percentText;
      style.tickText = shortPercent;
      break;
    case MetricFormat::kScientific:
      style.valueText = scientificText;
      style.tickText = shortScientific;
      break;
    case MetricFormat::kBytes:
      style.valueText = memoryText;
      style.tickText = shortMemory;
      break;
  }
}

/// A sort key. The throughput is not in the table, and goes just before the memory.
std::ptrdiff_t chartPosition(const std::string& metric) {
  const bool isThroughput = metric == metric_names::kThroughput;
  const std::span<const MetricInfo> known = known_metrics();
  const auto found = std::ranges::find(
      known, std::string_view(isThroughput ? metric_names::kPeakBytes : metric.c_str()), &MetricInfo::name);
  return 2 * (found - known.begin()) - (isThroughput ? 1 : 0);
}

}  // namespace

ChartStyle chartStyleOf(const std::string& metric, const ModalityTraits& traits) {
  if (metric == metric_names::kThroughput) {
    return {.metric = metric,
            .title = throughputTitle(traits),
            .valueText = countText,
            .tickText = shortCount,
            .isDiagnostic = true,
            .startsAtZero = true};
  }
  const MetricInfo info = metric_info(metric);
  ChartStyle style{
      .metric = metric,
      .title = metric == metric_names::kAccuracy ? capitalized(traits.accuracy_name) : fromView(score_title(metric)),
      .isDiagnostic = info.is_diagnostic,
      .isSmoothed = info.is_smoothed || !info.is_diagnostic,  // As a reward, a scorer has a value for each step.
      .startsAtZero = info.starts_at_zero,
      .allowsLogScale = info.allows_log_scale};
  setFormat(style, info.format);
  return style;
}

std::vector<std::string> chartedMetrics(const QList<RunCurves>& runs) {
  std::vector<std::string> metrics;
  const auto add = [&](const auto& names) {
    for (const std::string& name : names) {
      if (std::ranges::count(metrics, name) == 0) metrics.push_back(name);
    }
  };
  if (!runs.isEmpty()) add(runs.first().leadingMetrics);
  const std::ptrdiff_t leading = std::ssize(metrics);
  add(std::vector<std::string>{metric_names::kLr, metric_names::kGradNorm, metric_names::kThroughput,
                               metric_names::kPeakBytes});
  for (const RunCurves& run : runs) add(run.history.train.names() + run.history.validation.names());
  std::ranges::sort(metrics.begin() + leading, metrics.end(), {},
                    [](const std::string& metric) { return std::pair(chartPosition(metric), metric); });
  return metrics;
}

}  // namespace trainyard
