#pragma once

#include <QList>
#include <QPolygonF>
#include <limits>
#include <optional>

namespace trainyard {

/// A measure's values, one a row, with summaries of ever longer stretches, so that any length draws as fast.
class Series {
 public:
  /// A row that does not have the measure. An infinite value is one that it has, and that is broken.
  static constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();

  /// Of a stretch of rows. The places are -1 where it has no such value.
  struct Summary {
    float low = 0;
    float high = 0;
    int lowAt = -1;
    int highAt = -1;
    int brokenAt = -1;
    int count = 0;  ///< Of the finite values.
    double sum = 0;

    void add(const Summary& later);
  };

  [[nodiscard]] qsizetype size() const { return values_.size(); }
  [[nodiscard]] const QList<float>& values() const { return values_; }
  [[nodiscard]] std::optional<double> last() const;

  void append(float value) { values_.append(value); }
  void keepFirst(qsizetype count);
  /// After appending. Without it, summary() is right but slow.
  void summarise();

  /// Of the 2^`level` rows from `index` * 2^`level` on.
  [[nodiscard]] Summary summary(int level, qsizetype index) const;

 private:
  QList<float> values_;
  QList<QList<Summary>> levels_;  ///< Of whole stretches, from kFinestLevel up.
};

/// What is drawn of a series.
struct Trace {
  QPolygonF raw;         ///< Each stretch's lowest and highest value, so that a spike of one step survives.
  QPolygonF smooth;      ///< A bias-corrected exponential average of the stretches' means.
  QList<double> broken;  ///< Where values are not finite. They stay out of both curves.
};

struct TraceView {
  double from = 0;
  double to = 0;
  int mostStretches = 0;  ///< While no more rows than this are in view, a stretch is one row.
  double smoothing = 0;   ///< The weight of the past. 0 changes nothing.
};

/// `xs` has the rising place of each row. The curves reach one stretch beyond either end of the view.
Trace trace(const Series& series, const QList<double>& xs, const TraceView& view);

/// The index of the closest of some rising `xs`.
std::optional<qsizetype> nearest(const QList<double>& xs, double x);

}  // namespace trainyard
