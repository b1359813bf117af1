#pragma once

#include <array>
#include <cstdint>

#include "run/records.h"
#include "ui/models/series.h"

namespace trainyard {

/// Tokens and seconds are summed over the steps taken, so a pause or a resume leaves no gap.
enum class Axis : std::uint8_t { kStep, kTokens, kTime };
enum class Measure : std::uint8_t { kLoss, kAccuracy, kWordErrors, kRate, kGradientNorm, kThroughput, kMemory };

/// The rows of one split by rising step, as columns. Cheap to copy.
class Columns {
 public:
  [[nodiscard]] qsizetype size() const { return axes_[0].size(); }
  [[nodiscard]] const QList<double>& along(Axis axis) const { return axes_[static_cast<std::size_t>(axis)]; }
  [[nodiscard]] const Series& of(Measure measure) const { return measures_[static_cast<std::size_t>(measure)]; }
  /// Where the last row is, or 0.
  [[nodiscard]] double end(Axis axis) const { return size() == 0 ? 0 : along(axis).last(); }

  void append(const MetricsRow& row, double tokens, double seconds);
  void dropFrom(double step);
  void summarise();

 private:
  std::array<QList<double>, 3> axes_;
  std::array<Series, 7> measures_;
};

/// All that a run's metrics say, as one line across its resumes.
struct History {
  Columns train;
  Columns validation;
  QList<double> skipped;  ///< Steps, as are the next.
  QList<double> spikes;

  /// Where a run went back after a crash, its newer rows replace the older ones.
  void add(const MetricsRow& row);
  /// After adding.
  void summarise();

  /// Where the step ends.
  [[nodiscard]] double placeOf(double step, Axis axis) const;
  /// The step that ends closest to `x`, unless a spike or a validation is within `reach`: a pixel may hold thousands of
  /// steps.
  [[nodiscard]] std::optional<std::int64_t> stepNear(double x, Axis axis, double reach) const;
};

}  // namespace trainyard
