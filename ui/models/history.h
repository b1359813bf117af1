#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "metrics/metrics.h"
#include "ui/models/series.h"

namespace trainyard {

/// A chart's x axis. Tokens and seconds are summed over the steps, so a pause or a resume leaves no gap.
enum class Axis : std::uint8_t { kStep, kTokens, kTime };
/// The metrics that the window refers to by name. Any other metric is charted without being listed here.
namespace metric_names {
constexpr auto kLoss = "loss";
constexpr auto kAccuracy = "accuracy";
constexpr auto kWer = "wer";
constexpr auto kReward = "reward";
constexpr auto kTiedGroups = "tied_groups";
constexpr auto kLr = "lr";
constexpr auto kGradNorm = "grad_norm";
constexpr auto kPeakBytes = "peak_bytes";
constexpr auto kThroughput = "throughput";  ///< Not in the file: a training row's tokens over its seconds.
}  // namespace metric_names

/// The rows of one split, sorted by step, with one Series per metric. Cheap to copy.
class MetricColumns {
 public:
  [[nodiscard]] qsizetype size() const { return axes_[0].size(); }
  [[nodiscard]] const QList<double>& along(Axis axis) const { return axes_[static_cast<std::size_t>(axis)]; }
  [[nodiscard]] const QList<std::string>& names() const { return names_; }
  /// Returns an empty series if no row has had the metric.
  [[nodiscard]] const Series& of(std::string_view metric) const;
  /// Returns Series::kMissing unless the row of exactly this step has the metric.
  [[nodiscard]] float at(std::string_view metric, double step) const;
  /// The x of the last row, or 0.
  [[nodiscard]] double end(Axis axis) const { return size() == 0 ? 0 : along(axis).last(); }

  void append(const MetricsRow& row, double tokens, double seconds);
  void dropFrom(double step);
  void dropMetric(std::string_view metric);
  void summarize();

 private:
  /// Sets the metric's value in the last row, unless it has one already.
  void setLast(std::string_view metric, float value);

  std::array<QList<double>, 3> axes_;
  QList<std::string> names_;
  QList<Series> series_;  ///< In the order of `names_`.
};

/// All metrics of a run, as one continuous history across its resumes.
struct History {
  MetricColumns train;
  MetricColumns validation;
  QList<double> skipped;  ///< The steps that changed no weight.
  QList<double> spikes;   ///< The steps whose loss spiked.

  /// If the run was rolled back, the new row replaces those from its step on.
  void add(const MetricsRow& row);
  /// Call it after adding rows.
  void summarize();

  /// Whether the run measures this metric only when it validates, as it does a scorer's.
  [[nodiscard]] bool isValidationOnly(std::string_view metric) const {
    return train.of(metric).size() == 0 && validation.of(metric).size() > 0;
  }
  /// The training value at `step`, or else the validation value.
  [[nodiscard]] float valueAt(std::string_view metric, double step) const;
  /// The x at the end of `step`.
  [[nodiscard]] double xAtStep(double step, Axis axis) const;
  /// Returns the step closest to `x`. A spike or validation within `reach` is preferred, because one pixel may cover
  /// thousands of steps. Step 0 has only a validation.
  [[nodiscard]] std::optional<std::int64_t> stepNear(double x, Axis axis, double reach) const;
};

}  // namespace trainyard
