#pragma once

#include <QList>
#include <optional>

namespace trainyard {

/// Values by rising step. A value may be non-finite.
struct Series {
  QList<double> steps;
  QList<double> values;

  [[nodiscard]] qsizetype size() const { return steps.size(); }
  [[nodiscard]] bool isEmpty() const { return steps.isEmpty(); }

  void append(double step, double value);
  void keepFirst(qsizetype count);
  [[nodiscard]] std::optional<double> last() const;
  /// The index of the sample that is closest to `step`.
  [[nodiscard]] std::optional<qsizetype> nearest(double step) const;
};

/// A bias-corrected exponential average; `weight` 0 changes nothing. Non-finite values stay out of it, and in place.
Series smoothed(const Series& series, double weight);

/// What it takes to draw the steps `from` to `to` on `columns` pixels: each column's lowest and highest value, so that
/// a spike of one step survives, its first non-finite one, and a neighbour beyond either end.
Series decimated(const Series& series, double from, double to, int columns);

}  // namespace trainyard
