#include "ui/charts/ticks.h"

#include <qcustomplot.h>

#include <array>
#include <cmath>

namespace trainyard {
namespace {

class FormattedTicker : public QCPAxisTicker {
 public:
  explicit FormattedTicker(std::function<QString(double)> text) : text_(std::move(text)) {}

 protected:
  QString getTickLabel(double tick, const QLocale&, QChar, int) override { return text_(tick); }

 private:
  std::function<QString(double)> text_;
};

class CountTicker : public FormattedTicker {
 public:
  CountTicker() : FormattedTicker(shortCount) {}

 protected:
  double getTickStep(const QCPRange& range) override {
    return std::max(1.0, std::floor(QCPAxisTicker::getTickStep(range)));
  }
};

QString clockText(double seconds) {
  const auto whole = qRound64(seconds);
  if (seconds < 60) return QObject::tr("%1 s").arg(QString::number(seconds, 'g', 4));
  const auto twoDigits = [](qint64 count) { return QString::number(count % 60).rightJustified(2, '0'); };
  const QString rest = whole % 60 == 0 ? "" : ":" + twoDigits(whole);
  if (whole < 3600) return QObject::tr("%1 min").arg(QString::number(whole / 60) + rest);
  return QObject::tr("%1 h").arg(QString::number(whole / 3600) +
                                 (whole % 3600 == 0 ? "" : ":" + twoDigits(whole / 60) + rest));
}

class ClockTicker : public FormattedTicker {
 public:
  ClockTicker() : FormattedTicker(clockText) {}

 protected:
  double getTickStep(const QCPRange& range) override {
    const double exact = range.size() / mTickCount;
    if (exact < 10) return cleanMantissa(exact);
    if (exact > 7200) return 3600 * std::round(cleanMantissa(exact / 3600));
    return pickClosest(exact, {10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200});
  }
};

/// QCustomPlot's log ticker marks only powers of ten, which a loss rarely crosses.
class LogTicker : public FormattedTicker {
 public:
  using FormattedTicker::FormattedTicker;

 protected:
  QList<double> createTickVector(double step, const QCPRange& range) override {
    const double decades = std::log10(range.upper / range.lower);
    if (!(decades >= 1)) return QCPAxisTicker::createTickVector(step, range);
    const bool subdivides = decades * 3 <= mTickCount + 2;
    const int stride = std::max(qRound(decades / mTickCount), 1);
    QList<double> ticks;
    for (int power = qFloor(std::log10(range.lower)); power <= std::log10(range.upper); power += stride) {
      for (const double factor : {1, 2, 5}) {
        if (factor == 1 || subdivides) ticks.append(factor * std::pow(10, power));
      }
    }
    return ticks;
  }
};

}  // namespace

QString shortCount(double count) {
  constexpr std::array kUnits = {std::pair(1e12, "T"), std::pair(1e9, "B"), std::pair(1e6, "M"), std::pair(1e3, "k")};
  QString plain = QString::number(count, 'g', 12);
  for (const auto& [unit, letter] : kUnits) {
    const QString scaled = QString::number(count / unit, 'g', 12) + letter;
    if (std::abs(count) >= unit && scaled.size() <= plain.size()) return scaled;
  }
  return plain;
}

QSharedPointer<QCPAxisTicker> xAxisTicker(Axis axis) {
  if (axis == Axis::kTime) return QSharedPointer<ClockTicker>::create();
  return QSharedPointer<CountTicker>::create();
}

QSharedPointer<QCPAxisTicker> valueTicker(std::function<QString(double)> text, bool logarithmic) {
  if (logarithmic) return QSharedPointer<LogTicker>::create(std::move(text));
  return QSharedPointer<FormattedTicker>::create(std::move(text));
}

}  // namespace trainyard
