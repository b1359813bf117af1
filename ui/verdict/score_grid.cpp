#include "ui/verdict/score_grid.h"

#include <QPainter>
#include <cmath>

#include "ui/support/format.h"
#include "ui/verdict/evaluations.h"
#include "ui/widgets/parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

enum GridColumn : std::uint8_t { kTitle, kModel, kPlot, kValue, kInterval, kDifference, kGridColumns };

constexpr int kTitleWidth = 140;

struct PlotRange {
  double low = 0;
  double high = 1;
};

/// The axis always includes 0 and 1, so that it cannot make a small difference look large.
PlotRange rangeOf(const ScoreSummary& score) {
  PlotRange range;
  for (const Estimate& estimate : {score.value, score.baseline.value_or(score.value)}) {
    for (const double end : {estimate.low, estimate.value, estimate.high}) {
      if (std::isfinite(end)) range = {std::min(range.low, end), std::max(range.high, end)};
    }
  }
  return range;
}

/// A figure as a dot, on a band that spans its interval.
class IntervalPlot : public QWidget {
 public:
  IntervalPlot(const Estimate& estimate, PlotRange range, ColorRole colorRole)
      : estimate_(estimate), range_(range), colorRole_(colorRole) {
    setMinimumSize(60, 16);
  }

 protected:
  void paintEvent(QPaintEvent*) override {
    constexpr double kRadius = 4;
    const double middle = height() / 2.0;
    const auto xOf = [this](double value) {
      const double share = std::clamp((value - range_.low) / (range_.high - range_.low), 0.0, 1.0);
      return kRadius + 1 + share * (width() - 2 * kRadius - 2);
    };
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    const auto line = [&](double from, double to, const QColor& ink, double thickness) {
      painter.setPen(QPen(ink, thickness, Qt::SolidLine, Qt::RoundCap));
      painter.drawLine(QPointF(xOf(from), middle), QPointF(xOf(to), middle));
    };
    line(range_.low, range_.high, color(ColorRole::kBorder), 2);
    if (std::isnan(estimate_.value)) return;
    if (estimate_.low < estimate_.high) line(estimate_.low, estimate_.high, color(colorRole_, 0.35), 2 * kRadius);
    painter.setPen(Qt::NoPen);
    painter.setBrush(color(colorRole_));
    painter.drawEllipse(QPointF(xOf(estimate_.value), middle), kRadius + 0.5, kRadius + 0.5);
  }

 private:
  Estimate estimate_;
  PlotRange range_;
  ColorRole colorRole_;
};

/// The text may be a user's, such as a pattern or a model's name, so it must not widen the window.
QLabel* narrowLabel(const QString& text, const char* role) {
  QLabel* result = new ElidedLabel(role);
  result->setText(text);
  result->setToolTip(plainToolTip(text));
  result->setMaximumWidth(kTitleWidth);
  return result;
}

class ScoreGrid : public QWidget {
 public:
  explicit ScoreGrid(EvaluationInfo info) : info_(std::move(info)), grid_(new QGridLayout(this)) {
    grid_->setContentsMargins({});
    grid_->setHorizontalSpacing(kGap);
    grid_->setVerticalSpacing(1);
    grid_->setColumnStretch(kPlot, 1);
    grid_->addWidget(label(tr("95% interval"), "caption"), 0, kInterval);
    if (!info_.baseline.empty()) grid_->addWidget(label(tr("Difference"), "caption"), 0, kDifference, Qt::AlignRight);
  }

  void addScore(const ScoreSummary& score, const QString& name, const QString& note = {}) {
    grid_->addLayout(column({frame("rule")}, {0, 3, 0, 3}), grid_->rowCount(), 0, 1, kGridColumns);
    const int top = grid_->rowCount();
    grid_->addWidget(narrowLabel(fromView(score_title(score.name)), "heading"), top, kTitle);
    if (!note.isEmpty()) grid_->addWidget(narrowLabel(note, "caption"), top + 1, kTitle);
    if (score.baseline) addFigure(score, name + ".baseline", top, false);
    addFigure(score, name + ".value", score.baseline ? top + 1 : top, true);
    if (score.difference) addDifference(score, name + ".difference", top);
  }

 private:
  void addFigure(const ScoreSummary& score, const QString& name, int line, bool isTuned) {
    const Estimate& estimate = isTuned ? score.value : *score.baseline;
    QLabel* value = label(fromView(format_score(score.name, estimate.value)), isTuned ? "heading" : "muted");
    value->setObjectName(name);
    const bool isChance = !isTuned && score.is_against_chance;
    QLabel* interval = label(isChance ? QString() : fromView(format_interval(score.name, estimate)), "caption");
    interval->setObjectName(name + "Interval");
    grid_->addWidget(isTuned ? narrowLabel(modelName(info_), "tuned")
                             : narrowLabel(isChance ? tr("Chance") : baselineName(info_), "modelName"),
                     line, kModel);
    grid_->addWidget(new IntervalPlot(estimate, rangeOf(score), isTuned ? ColorRole::kAccent : ColorRole::kMuted), line,
                     kPlot);
    grid_->addWidget(value, line, kValue, Qt::AlignRight);
    grid_->addWidget(interval, line, kInterval);
  }

  void addDifference(const ScoreSummary& score, const QString& name, int top) {
    const bool isBetter = score.change == Change::kBetter;
    const bool isNoise = score.change == Change::kWithinNoise;
    const QString word = fromView(change_title(score)).toLower();
    QLabel* value = label(fromView(format_difference(score.name, score.difference->value)) + ", " + word,
                          isNoise ? "caption" : (isBetter ? "better" : "worse"));
    value->setObjectName(name);
    grid_->addWidget(value, top, kDifference, Qt::AlignRight);
    grid_->addWidget(label(fromView(format_interval(score.name, *score.difference, true)), "caption"), top + 1,
                     kDifference, Qt::AlignRight);
  }

  EvaluationInfo info_;
  QGridLayout* grid_;
};

}  // namespace

QWidget* scoreGrid(const Summary& summary) {
  auto* grid = new ScoreGrid(summary.info);
  for (const ScoreSummary& score : summary.scores) {
    grid->addScore(score, fromView(score.name));
    if (summary.unseen && &score == &summary.scores.front())
      grid->addScore(*summary.unseen, "unseen", QObject::tr("not trained on"));
  }
  return grid;
}

}  // namespace trainyard
