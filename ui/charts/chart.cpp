#include "ui/charts/chart.h"

#include <qcustomplot.h>

#include <cmath>

#include "ui/theme/theme.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kRedrawMilliseconds = 40;

class WordedTicker : public QCPAxisTicker {
 public:
  explicit WordedTicker(std::function<QString(double)> text) : text_(std::move(text)) { setTickCount(4); }

 protected:
  QString getTickLabel(double tick, const QLocale&, QChar, int) override { return text_(tick); }

 private:
  std::function<QString(double)> text_;
};

QString stepText(double step) {
  const qint64 whole = qRound64(step);
  return whole >= 10'000 && whole % 1000 == 0 ? QString::number(whole / 1000) + "k" : QString::number(whole);
}

class StepTicker : public WordedTicker {
 public:
  StepTicker() : WordedTicker(stepText) { setTickCount(6); }

 protected:
  double getTickStep(const QCPRange& range) override {
    return std::max(1.0, std::floor(QCPAxisTicker::getTickStep(range)));
  }
};

void setPoints(QCPGraph* graph, Series series) {
  // QCustomPlot leaves a gap at NaN, but would try to draw an infinity.
  for (double& value : series.values) {
    if (!std::isfinite(value)) value = qQNaN();
  }
  graph->setData(series.steps, series.values, true);
}

Series pointsOf(const QCPGraph* graph) {
  Series series;
  for (const QCPGraphData& point : *graph->data()) series.append(point.key, point.value);
  return series;
}

QCPScatterStyle dots(Ink ink, double size) {
  return {QCPScatterStyle::ssCircle, QPen(color(Ink::kSurface), 1), color(ink), size};
}

}  // namespace

Chart::Chart(ChartStyle style, QWidget* parent)
    : QFrame(parent),
      style_(std::move(style)),
      title_(label(style_.title, "heading")),
      readout_(new ElidedLabel("caption")),
      plot_(new QCustomPlot) {
  setRole(this, "card");
  setAccessibleName(style_.title);
  readout_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  auto* heading = row({title_, readout_}, {8, 0, 8, 0});
  heading->setStretch(1, 1);
  auto* layout = column({heading, plot_}, {6, 10, 6, 4}, 2);
  layout->setStretch(1, 1);
  setLayout(layout);

  plot_->setObjectName("plot");
  plot_->setMinimumHeight(72);
  plot_->setFocusPolicy(Qt::NoFocus);
  plot_->installEventFilter(this);
  setUpAxes();
  setUpGraphs();
  applyTheme();
  connect(&Theme::instance(), &Theme::changed, this, &Chart::applyTheme);

  redrawTimer_.setSingleShot(true);
  redrawTimer_.setInterval(kRedrawMilliseconds);
  connect(&redrawTimer_, &QTimer::timeout, this, &Chart::redraw);
}

void Chart::setUpAxes() {
  // Fixed margins line up the plots of neighbouring charts.
  plot_->axisRect()->setAutoMargins(QCP::msNone);
  plot_->axisRect()->setMargins({50, 8, 16, 24});
  plot_->axisRect()->setRangeDrag(Qt::Horizontal);
  plot_->axisRect()->setRangeZoom(Qt::Horizontal);
  plot_->setInteractions(QCP::iRangeDrag | QCP::iRangeZoom);
  // Cached labels are drawn at the wrong size on a scaled screen.
  plot_->setPlottingHint(QCP::phCacheLabels, false);
  plot_->xAxis->setTicker(QSharedPointer<StepTicker>::create());
  plot_->yAxis->setTicker(QSharedPointer<WordedTicker>::create(style_.tickText));
  plot_->xAxis->grid()->setVisible(false);
  plot_->yAxis->setBasePen(Qt::NoPen);
  plot_->yAxis->grid()->setZeroLinePen(Qt::NoPen);
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
    axis->setNumberFormat("g");  // Or 2e-4 would be set as a power of ten.
    axis->setSubTicks(false);
    axis->setTickPen(Qt::NoPen);
    axis->setTickLabelFont(textFont(11));
    axis->setTickLabelPadding(7);
  }
  connect(plot_->xAxis, qOverload<const QCPRange&>(&QCPAxis::rangeChanged), this,
          [this](const QCPRange& range) { emit stepsMoved(range.lower, range.upper); });
}

void Chart::setUpGraphs() {
  for (QCPGraph** graph : {&rawGraph_, &smoothGraph_, &validationGraph_, &saveGraph_, &brokenGraph_}) {
    *graph = plot_->addGraph();
    (*graph)->setAdaptiveSampling(false);
  }
  saveGraph_->setLineStyle(QCPGraph::lsNone);
  brokenGraph_->setLineStyle(QCPGraph::lsNone);

  cursor_ = new QCPItemStraightLine(plot_);
  cursor_->setLayer("overlay");  // Buffered, so hovering does not redraw the curves.
  cursor_->setVisible(false);
}

void Chart::applyTheme() {
  plot_->setBackground(color(Ink::kSurface));
  plot_->xAxis->setBasePen(QPen(color(Ink::kOutline), 0));
  plot_->yAxis->grid()->setPen(QPen(color(Ink::kBorder), 0));
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) axis->setTickLabelColor(color(Ink::kMuted));
  rawGraph_->setPen(QPen(color(Ink::kAccent, 0.3), 0));
  smoothGraph_->setPen(QPen(color(Ink::kAccent), 1.8, Qt::SolidLine, Qt::RoundCap, Qt::RoundJoin));
  QLinearGradient wash(0, 0, 0, 1);
  wash.setCoordinateMode(QGradient::StretchToDeviceMode);
  wash.setStops({{0, color(Ink::kAccent, 0.16)}, {0.9, color(Ink::kAccent, 0)}});
  smoothGraph_->setBrush(wash);
  validationGraph_->setPen(QPen(color(Ink::kValidation), 1.5));
  validationGraph_->setScatterStyle(dots(Ink::kValidation, 8));
  saveGraph_->setScatterStyle({QCPScatterStyle::ssTriangle, QPen(Qt::transparent), color(Ink::kSuccess), 8});
  brokenGraph_->setScatterStyle({QCPScatterStyle::ssCross, QPen(color(Ink::kDanger), 1.5), Qt::NoBrush, 7});
  cursor_->setPen(QPen(color(Ink::kFaint), 0));
  redraw();
}

void Chart::setTitle(const QString& title) {
  title_->setText(title);
  setAccessibleName(title);
}

void Chart::setData(const Series& train, const Series& validation, const QList<double>& saves) {
  train_ = train;
  validation_ = validation;
  saves_ = saves;
  setSmoothing(smoothing_);
}

void Chart::setSmoothing(double weight) {
  smoothing_ = style_.smooths ? weight : 0;
  smooth_ = {};
  if (!redrawTimer_.isActive()) redrawTimer_.start();
}

void Chart::setSteps(double from, double to) {
  const QSignalBlocker quiet(plot_->xAxis);
  plot_->xAxis->setRange(from, to);
  if (!redrawTimer_.isActive()) redrawTimer_.start();
}

void Chart::redraw() {
  if (!isVisible()) return;
  if (smooth_.isEmpty()) smooth_ = smoothed(train_, smoothing_);
  const QCPRange steps = plot_->xAxis->range();
  const int columns = plot_->width();
  const Series raw = decimated(train_, steps.lower, steps.upper, columns);
  setPoints(rawGraph_, raw);
  // A wide pen is some fifty times slower, so it gets fewer points.
  setPoints(smoothGraph_, decimated(smooth_, steps.lower, steps.upper, columns / 3));
  setPoints(validationGraph_, decimated(validation_, steps.lower, steps.upper, columns / 12));
  smoothGraph_->setScatterStyle(train_.size() == 1 ? dots(Ink::kAccent, 7) : QCPScatterStyle());
  fitValues();
  drawMarks(raw);
  plot_->replot();
}

void Chart::fitValues() {
  double low = style_.startsAtZero ? 0 : qInf();
  double high = -qInf();
  for (const QCPGraph* graph : {rawGraph_, smoothGraph_, validationGraph_}) {
    for (const QCPGraphData& point : *graph->data()) {
      low = std::fmin(low, point.value);
      high = std::fmax(high, point.value);
    }
  }
  const bool any = low <= high;
  plot_->yAxis->setTickLabels(any);
  plot_->yAxis->ticker()->setTickCount(std::clamp(plot_->height() / 42, 2, 5));
  if (!any) {
    plot_->yAxis->setRange(0, 1);
    return;
  }
  const double span = high > low ? high - low : std::max(std::abs(high), 1e-4);
  plot_->yAxis->setRange(low >= 0 ? std::max(low - 0.1 * span, 0.0) : low - 0.1 * span, high + 0.08 * span);
}

void Chart::drawMarks(const Series& raw) {
  const QCPRange values = plot_->yAxis->range();
  const double inset = values.size() * 3 / std::max(plot_->axisRect()->height(), 1);
  saveGraph_->setData(saves_, QList<double>(saves_.size(), values.lower + inset));
  Series broken;
  for (qsizetype i = 0; i < raw.size(); ++i) {
    if (!std::isfinite(raw.values[i])) broken.append(raw.steps[i], values.upper - 2 * inset);
  }
  setPoints(brokenGraph_, broken);
}

void Chart::setCursorStep(std::optional<double> step) {
  const auto at = step ? train_.nearest(*step) : std::nullopt;
  cursor_->setVisible(at.has_value());
  QStringList parts;
  if (at) {
    const double sample = train_.steps.at(*at);
    cursor_->point1->setCoords(sample, 0);
    cursor_->point2->setCoords(sample, 1);
    parts = {tr("Step %1").arg(sample, 0, 'f', 0), style_.valueText(train_.values.at(*at))};
    if (smoothing_ > 0 && *at < smooth_.size())
      parts += tr("smoothed %1").arg(style_.valueText(smooth_.values.at(*at)));
    if (const auto near = validation_.nearest(sample); near && validation_.steps.at(*near) == sample) {
      parts += tr("val. %1").arg(style_.valueText(validation_.values.at(*near)));
    }
  }
  readout_->setText(parts.join(" · "));
  cursor_->layer()->replot();
}

Chart::Drawn Chart::drawn() const {
  return {pointsOf(rawGraph_),  pointsOf(smoothGraph_),      pointsOf(validationGraph_),
          pointsOf(saveGraph_), plot_->xAxis->range().lower, plot_->xAxis->range().upper};
}

bool Chart::eventFilter(QObject* watched, QEvent* event) {
  switch (event->type()) {
    case QEvent::MouseMove:
      emit hovered(plot_->xAxis->pixelToCoord(static_cast<QMouseEvent*>(event)->position().x()));
      break;
    case QEvent::Leave:
      emit hovered(std::nullopt);
      break;
    case QEvent::MouseButtonDblClick:
      emit fitRequested();
      break;
    case QEvent::Show:
    case QEvent::Resize:
      // The window may have moved to a screen of another scale.
      plot_->setBufferDevicePixelRatio(devicePixelRatioF());
      redrawTimer_.start();
      break;
    default:
      break;
  }
  return QFrame::eventFilter(watched, event);
}

}  // namespace trainyard
